"""A job, for people to read."""

from rowleak import wording
from rowleak.cli import terminal
from rowleak.cli.options import in_flags
from rowleak.cli.terminal import show_table
from rowleak.core.result import AttackResult, Repair, Result
from rowleak.schemas.decisions import DecisionRead
from rowleak.schemas.jobs import JobRead

STYLES = {
    "high": "bold red",
    "medium": "bold dark_orange",
    "low": "bold yellow",
    "inconclusive": "bold magenta",
    "none_found": "bold",
}


def say(text: str = "", *, style: str = "") -> None:
    """Print a paragraph of a result, in which each option goes by its flag."""
    terminal.say(in_flags(text), style=style)


def show_job(job: JobRead) -> None:
    """Print a job's state, its error or its result, and what was decided."""
    terminal.say(f"{wording.title(job)}, job {job.id}: {job.status}", style="dim")
    if job.submitted_by is not None:
        terminal.say(f"Submitted by {job.submitted_by}.", style="dim")
    if job.error is not None:
        say(job.error.message)
    if job.result is not None:
        show_result(job.result)
    if job.decisions:
        say()
        show_decisions(job.decisions)


def show_decisions(decisions: list[DecisionRead]) -> None:
    """Print who decided what, at which risk, and why."""
    show_table(
        ["Decided", "Model", "Decision", "Risk", "By", "Reason"],
        [
            [
                one.created_at,
                wording.decided_on(one),
                wording.in_brief(one),
                one.risk,
                one.decided_by,
                one.reason,
            ]
            for one in decisions
        ],
    )


def show_result(result: Result) -> None:
    """Print any disclosure and any failed check, then the verdict, the figures and what to do."""
    say(f"{wording.size(result)}.", style="dim")
    say()
    if result.repair is not None:
        show_repair(result.repair)
        say("The audit of the repaired model:", style="dim")
    _show_verdict(result)
    _show_attacks(result)
    _show_secrets(result)
    _show_versions(result)
    _show_notes(result)
    say()
    step, how = wording.next_steps(result)[0]
    command = " Or repair the model: run `rowleak repair` with the same files."
    if step == wording.REPAIR_STEP:
        command = " Run `rowleak repair` with the same files."
    elif step != wording.DISCLOSURE_STEP or not wording.needs_repair(result):
        command = ""
    say(f"Next: {step} {how}{command}")


def show_repair(repair: Repair) -> None:
    """Print what a repair gained and cost."""
    say(repair.summary, style="bold")
    if spent := wording.spent(repair):
        say(spent, style="bold dark_orange")
    say()
    show_table(["", "Before", "After", "Proven ceiling"], wording.before_and_after(repair))
    if groups := wording.losing_groups(repair):
        say()
        show_table(wording.LOSING_GROUP_HEADINGS, groups)
        undone = ", with the class weights undone" * bool(repair.class_weights)
        say(f"Means over each group's members and non-members{undone}.", style="dim")
    for name, why in repair.unused_columns.items():
        say(f"- Column {name!r} is not used. {why}")
    say()


def _show_verdict(result: Result) -> None:
    for found in wording.disclosures(result):
        say(wording.DISCLOSURES[found.kind], style=STYLES[str(found.risk)])
        say(found.detail)
        say()
    for check in wording.failed_checks(result):
        say(wording.FAILURES[check.name], style="bold red")
        say(check.detail)
        say()
    for caveat in wording.caveats(result):
        say(caveat, style="bold")
        say()
    if result.verdict is not None:
        say(f"Risk: {result.verdict.risk.replace('_', ' ')}", style=STYLES[result.verdict.risk])
    say(wording.decision(result))
    say()
    for card in wording.cards(result):
        say(f"{card.title}: {card.level}", style=STYLES.get(card.risk or "", "bold"))
        say(card.summary)
    say()
    passed = [wording.CHECKS[check.name].lower() for check in result.checks or () if check.passed]
    facts = [
        wording.ceiling(result),
        passed and f"Checks passed: {'; '.join(passed)}.",
        *wording.not_checked(result)[: bool(result.covered_by_guarantee)],
        wording.performance(result),
    ]
    for fact in filter(None, facts):
        say(str(fact))
    if any(facts):
        say()


def _show_attacks(result: Result) -> None:
    if result.strongest_attack is None or not wording.is_measured(result):
        say(f"Attacks: {', '.join(result.attacks) or 'none could run'}.")
        return
    show_table(
        ["Attack", "Access", "AUC", "TPR at 1% FPR", "Accuracy"],
        [
            [
                name,
                found.access,
                *(_figure(found, f) for f in ("auc", "tpr_at_1pct_fpr", "accuracy")),
            ]
            for name, found in result.attacks.items()
        ],
    )
    chance = result.attacks[result.strongest_attack].chance_accuracy
    say(f"In brackets, 95% intervals. Guessing gives 0.5, 0.01 and {chance:.3f}.", style="dim")


def _show_secrets(result: Result) -> None:
    if result.search_notice and not result.secrets:
        return
    say()
    if not result.secrets:
        say(wording.NO_SECRETS, style="dim")
    elif rows := [row for name in result.secrets for row in wording.secret_figures(result, name)]:
        show_table(wording.SECRET_HEADINGS, rows)
        say(wording.SECRET_FIGURES, style="dim")
    for name in result.secrets:
        for decision, risk, summary in wording.secret_findings(result, name):
            say(f"- {decision}: {wording.RISKS[risk]}. {summary}")
        for note in wording.secret_notes(result, name):
            say(f"- {name!r}: {note}")


def _show_versions(result: Result) -> None:
    say()
    if (together := result.versions_together) and together.job_ids:
        say(wording.counted(together), style="dim")
        show_table(wording.COHORT_HEADINGS, wording.cohort_figures(together))
        if together.removed.people:
            say(f"Did it forget those who were removed? {wording.FORGOTTEN[together.forgotten]}")
    else:
        say(wording.judged_alone(result), style="dim")
    for gap in wording.not_counted(result):
        say(f"- {gap}")


def _figure(figures: AttackResult, name: str) -> str:
    if (value := getattr(figures, name)) is None:
        return "too few rows"
    if name not in figures.intervals:
        return f"{value:.3f}"
    low, high = figures.intervals[name]
    return f"{value:.3f} ({low:.2f}-{high:.2f})"


def _show_notes(result: Result) -> None:
    notes = [
        *(one.detail for one in result.disclosures or () if one not in wording.disclosures(result)),
        *wording.table_notes(result),
        *(f"{name}: {note}" for name, found in result.attacks.items() for note in found.notes),
        *(f"{name} did not run: {reason}" for name, reason in result.skipped.items()),
    ]
    if notes:
        say()
    for note in notes:
        say(f"- {note}")
