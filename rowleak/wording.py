"""A result in words, the same in the terminal, on a page, in the report and in a notebook."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

# The command line reads its help from here, before it can start a job's slow imports.
from rowleak.core.registry import ASSESSMENTS

if TYPE_CHECKING:
    from rowleak.core.registry import Access
    from rowleak.core.result import (
        Accuracies,
        Check,
        Disclosure,
        Repair,
        RepairSide,
        Result,
        Verdict,
        VersionsTogether,
    )
    from rowleak.schemas.decisions import DecisionRead
    from rowleak.schemas.jobs import JobRead

ROLES = {
    "model": "Model",
    "preprocessor": "Preprocessor",
    "dataset": "Table",
    "members_dataset": "Training rows",
    "non_members_dataset": "Other rows",
}
RISKS = {
    "high": "High risk",
    "medium": "Medium risk",
    "low": "Low risk",
    "none_found": "No leak found",
    "inconclusive": "Inconclusive",
}
DECISIONS = {"query": "Serving the model", "file": "Publishing its file"}
CHOICES = {"serve": "Serve the model", "publish": "Publish its file", "reject": "Reject"}
# For the risks that are no leak. Those of a leak are in `LEAKS`.
HEADLINES = {
    "none_found": "The attacks we tried found no leak in its {}.",
    "inconclusive": "This audit cannot say what can be learnt from its {}.",
}
DISCLOSURES = {
    "rows": "People's rows are in the file.",
    "identifiers": "The file identifies people.",
    "values": "People's own numbers are in the file.",
    "small_cells": "Groups of very few people are shown.",
    "summaries": "Extremes and quartiles are in the file.",
}
# A longer list would push the verdict off the first screen.
MOST_DISCLOSURES, MOST_REPAIRS = 5, 5
SOURCES = {"query": "answers", "file": "file"}
RULINGS = {
    "query": {
        "high": "Do not serve this model to anyone who must not learn {}.",
        "medium": "Do not serve this model to anyone who must not learn {}.",
        "low": "Serve this model only if a small leak is acceptable for this data.",
        "none_found": "This audit found nothing against serving this model.",
        "inconclusive": "This audit does not clear the model for serving.",
    },
    "file": {
        "high": "Do not publish its file.",
        "medium": "Do not publish its file.",
        "low": "Publish its file only if a small leak is acceptable.",
        "none_found": "This audit found nothing against publishing its file.",
        "inconclusive": "Nothing here clears its file for publishing.",
    },
}
# These replace the rulings on a low or clear verdict where a guarantee rules out a high risk.
PROVEN_RULINGS = {
    "query": "Serve this model if its proven ceiling is acceptable for this data.",
    "file": "Publish its file if its proven ceiling is acceptable.",
}
PASSES = ("none_found", "low")
CHECKS = {
    "sides": "Two separate sides",
    "trained_on_members": "Trained on these rows",
    "control": "A leak would have shown",
    "attacks": "Every attack ran in full",
    "whole_file": "The whole file was read",
}
FAILURES = {
    "sides": "Failed check: the two sides are in doubt.",
    "trained_on_members": "Failed check: these rows, in this form, may not have trained it.",
    "control": "Failed check: this audit could have missed a leak.",
    "attacks": "Failed check: not every attack ran in full.",
    "whole_file": "Failed check: part of the file was not read.",
}
PERFORMANCE = {"accuracy": "accuracy", "r2": "R²"}
REPLACE_STEP = (
    "If the cost is acceptable, release the repaired model in place of the original.",
    "The original still leaks as it did.",
)
DO_NOT_USE = "Do not use"
USELESS_STEP = ("Do not use this model.", "It is private, but has not shown that it predicts.")
# A repair's figures are not those of the model that the job is named after.
REPAIRED = ", repaired"
TWIN = "This is the verdict on a twin, trained by the same recipe, and not on the model itself."
ATTACK_AUC, ATTACK_TPR = "Attack's AUC", "Identified at 1% mistakes"
LOSING_GROUP_HEADINGS = ("Groups that lose most", "Rows", "True", "Before", "After")
DISCLOSURE_STEP = "Take out what it shows of people, and audit again."
SERVING_STEP = (
    "Keep the file private, and get a verdict on serving.",
    "Audit again with the model's predictions as columns of the table, or audit its endpoint.",
)
KEEP_FILE_STEP = ("Keep the file private.", "No audit can clear a file that it cannot run.")
CHECK_STEP = (
    "Put the failed check right, and audit again.",
    "Until then, the leak may be larger than it looks.",
)
LABEL_STEP = "Audit again with the labels and the members marked, which a repair needs."
GAP_STEP = (
    "Close the gap before you decide.",
    "An inconclusive result is no clearance. The verdict says what was missing.",
)
BY_HAND = (
    "Sorting the errors by hand gives {}, not {}. A spreadsheet leaves tied rows in the order of "
    "the file, and so reads membership from that order. An attacker does not have it."
)
VERSIONS_STEP = "Allow for the earlier releases."
REPAIR_STEP = "Repair the model."
LACKED = {"checks": "the checks that a pass needs"} | {
    name: entry.wording for name, entry in ASSESSMENTS.items()
}
LACKING = (
    "This result was made without {}. A leak that it found stands, but do not rely on a low or "
    "clear result: audit again."
)
SCORES_ERASED = (
    "The scores were erased, with the model or the table, or at the end of their retention period."
)
NO_SECRETS = (
    "Secrets were not assessed. To learn whether the model gives away a column, such as a "
    "diagnosis, name it in secret_columns."
)
JUDGED_ALONE = "This model was judged alone. Someone who holds another version too may learn more."
HOW_TO_COUNT = (
    "A version counts in later audits once a decision to serve or publish it is recorded."
)
COHORT_HEADINGS = ("People who were", "Risk", "How many", "AUC", ATTACK_TPR)
FORGOTTEN = {
    True: "Yes, as far as the attacks can tell: by itself, it does not show them as members.",
    False: "No. By itself, it still shows them as members.",
    None: "The audit cannot tell.",
}
SECRET_HEADINGS = ("Secret", "Access", "Among", "Members", "Non-members", "Imputer")
SECRET_FIGURES = (
    "The figures say how often a guess is right. The imputer never saw the model. What the model "
    "teaches about everyone helps with non-members too, and is no leak. The leak is what it adds "
    "for members."
)
GUESSES = {
    "label": "from the label alone",
    "columns": "from the values of single columns",
    "combinations": "from combinations of values",
    "references": "from how hard each row is for reference models that never saw it",
    "error": "from how hard each row is for a simple model that never saw it",
}
# A field is a word with an underscore, or any word in backticks. A user's own text is quoted, and
# is matched only so that it is passed over.
FIELD_OR_QUOTED = re.compile(r"(?<!\w)'[^']*'|\"[^\"]*\"|`\w+`|\b[a-z]+(?:_[a-z]+)+\b")


@dataclass(frozen=True)
class Leak:
    """The words for a leak that one assessment found."""

    # By risk. Each takes "answers" or "file".
    headlines: Mapping[str, str]
    # Ends "anyone who must not learn".
    learnt: str = "who is in its data"
    # A way out other than a repair: a short command and its explanation.
    step: tuple[str, str] | None = None


# By assessment.
LEAKS = {
    "membership": Leak(
        {
            "high": "Its {} can show who was in its training data.",
            "medium": "Its {} can show some of who was in its training data.",
            "low": "Its {} can hint at who was in its training data.",
        }
    ),
    "disclosure": Leak(
        dict.fromkeys(("high", "medium", "low"), "Its {} can show some people's data outright.")
    ),
    "secrets": Leak(
        {
            "high": "Its {} can give away the secrets of people in its training data.",
            "medium": "Its {} can give away the secrets of some people in its training data.",
            "low": "Its {} can hint at the secrets of people in its training data.",
        },
        "the secrets of those who are in its data",
        (
            "Or train without the secret column.",
            "That works where it is an input which the model can spare. Then audit again.",
        ),
    ),
    "versions": Leak(
        {
            "high": "With earlier releases, its {} can show who was in the training data.",
            "medium": "With earlier releases, its {} can show some of who was in the data.",
            "low": "With earlier releases, its {} can hint at who was in the training data.",
        }
    ),
}


@dataclass(frozen=True)
class Card:
    """The verdict on one decision."""

    access: Access | None
    title: str
    risk: str | None
    level: str
    headline: str
    summary: str


def cards(result: Result) -> list[Card]:
    """One card for serving and one for publishing, or a single one where there is no verdict."""
    if result.verdict is None:
        return [
            Card(
                None,
                "Serving the model, or publishing its file",
                None,
                "No verdict",
                "This audit knew how many rows trained the model, but not which.",
                f"It ranks the rows and names the top {result.members:,}, as an attacker would, "
                "but cannot check that guess.",
            )
        ]
    return [
        Card(
            access,
            DECISIONS[access],
            verdict.risk,
            RISKS[verdict.risk],
            {**HEADLINES, **_leak(verdict).headlines}[verdict.risk].format(SOURCES[access]),
            _without_opening(quote_secrets(verdict.summary, result), result),
        )
        for access, verdict in result.verdict.by_access.items()
    ]


def _leak(verdict: Verdict) -> Leak:
    return LEAKS[verdict.assessment]


def quote_secrets(text: str, result: Result) -> str:
    """In backticks, a column called `status` or `seed` would be renamed as a request's field is."""
    for name in result.secrets:
        text = text.replace(f"`{name}`", repr(name))
    return text


def secret_findings(result: Result, name: str) -> list[tuple[str, str, str]]:
    """What was found of one secret, as the decision, its risk and the reason."""
    return [
        (DECISIONS[access], one.risk, quote_secrets(one.summary, result))
        for access, one in result.secrets[name].items()
    ]


def secret_notes(result: Result, name: str) -> list[str]:
    """How one secret's values were cut into ranges or pooled."""
    notes = (note for one in result.secrets[name].values() for note in one.notes)
    return [quote_secrets(note, result) for note in dict.fromkeys(notes)]


def secret_accuracies(result: Result, name: str) -> list[tuple[str, str, Accuracies]]:
    """One secret's measured accuracies, each after its access and the people that it is of."""
    return [
        (access, among, found)
        for access, one in result.secrets[name].items()
        for among, found in (("everyone", one), ("rarest value", one.rarest_value))
        if found is not None and found.members is not None
    ]


def secret_figures(result: Result, name: str) -> list[tuple[str, ...]]:
    """The same, as rows under `SECRET_HEADINGS`."""
    rows = []
    for access, among, found in secret_accuracies(result, name):
        rates = found.members, found.non_members, found.baseline
        rows.append((name, access, among, *("" if one is None else percent(one) for one in rates)))
    return rows


def counted(together: VersionsTogether) -> str:
    """Which releases the model was judged with."""
    count = len(together.job_ids)
    releases = "1 earlier release" if count == 1 else f"{count} earlier releases"
    return f"The figures are for someone who also holds {releases}: {', '.join(together.job_ids)}."


def judged_alone(result: Result) -> str:
    """What stands in for the figures on versions, where no release was counted."""
    return JUDGED_ALONE if result.versions_together else f"{JUDGED_ALONE} {HOW_TO_COUNT}"


def not_counted(result: Result) -> list[str]:
    """The releases that were left out, in a sentence for each reason."""
    names: dict[str, list[str]] = {}
    if result.versions_together:
        for name, reason in result.versions_together.not_counted.items():
            names.setdefault(reason, []).append(name)
    return [f"Not counted: {plain(these)}. {reason}" for reason, these in names.items()]


def cohort_figures(together: VersionsTogether) -> list[tuple[str, ...]]:
    """The three groups of people, as rows under `COHORT_HEADINGS`."""
    cohorts = {"Kept": together.kept, "Added": together.added, "Removed": together.removed}
    return [
        (
            name,
            RISKS[one.risk] if one.risk else "",
            f"{one.people:,}",
            "" if one.auc is None else figure(one.auc, "auc"),
            "" if one.tpr_at_1pct_fpr is None else percent(one.tpr_at_1pct_fpr),
        )
        for name, one in cohorts.items()
    ]


def _without_opening(summary: str, result: Result) -> str:
    """The failed checks and the reason for a twin stand once above the cards, not again in each."""
    summary = summary.replace(result.twin_notice or "", "")
    for check in failed_checks(result):
        summary = summary.replace(check.detail, "")
    for found in disclosures(result):
        summary = summary.replace(found.detail, "")
    return " ".join(summary.split())


def title(job: JobRead) -> str:
    """What a job's result is about."""
    return job.title + REPAIRED * (job.kind == "repair")


def decided_on(one: DecisionRead) -> str:
    """The title of a decision's job, which may be gone."""
    return f"{one.model_name} v{one.model_version}" + REPAIRED * (one.job_kind == "repair")


def against(risk: str | None) -> str:
    """The mark on a release that the audit did not pass."""
    return f"Against the verdict: {RISKS[risk].lower()}" if risk else "Without a verdict"


def in_brief(one: DecisionRead) -> str:
    """A decision, for a cell of a table in the terminal."""
    return one.decision + " (against the verdict)" * bool(one.against_verdict)


def time_left(seconds: float) -> str:
    """An estimate, rounded so that it claims no more than it knows: "about 2 min left"."""
    if seconds < 55:
        return f"about {5 * max(1, math.ceil(seconds / 5))} s left"
    minutes = round(seconds / 60)
    return f"about {minutes} min left" if minutes < 90 else f"about {round(minutes / 60)} h left"


def disclosures(result: Result) -> list[Disclosure]:
    """The gravest of those that set a risk. They lead wherever a result is shown."""
    return [found for found in result.disclosures or () if found.risk][:MOST_DISCLOSURES]


def is_measured(result: Result) -> bool:
    """Whether the attacks have figures. A disclosure gives a verdict even where they have none."""
    return any(attack.accuracy is not None for attack in result.attacks.values())


def failed_checks(result: Result) -> list[Check]:
    """What follows any disclosure wherever a result is shown."""
    return [
        check.model_copy(update={"detail": quote_secrets(check.detail, result)})
        for check in result.checks or ()
        if not check.passed
    ]


def not_checked(result: Result) -> list[str]:
    """The checks that were not made, in a sentence for each reason."""
    if result.checks is None:
        return []
    left = [name for name in CHECKS if name not in {check.name for check in result.checks}]
    covered: list[str] = [name for name in left if name in result.covered_by_guarantee]
    reasons: dict[str, list[str]] = {
        "Not checked: covered by the guarantee ({}).": covered,
        "Not checked on your inputs: {}.": [name for name in left if name not in covered],
    }
    return [
        sentence.format("; ".join(CHECKS[name].lower() for name in names))
        for sentence, names in reasons.items()
        if names
    ]


def guarantee_clears_file(result: Result) -> bool:
    """Whether a guarantee stood in for reading the file, as one with a ceiling below high does."""
    made = {check.name for check in result.checks or ()}
    return result.guarantee is not None and "whole_file" not in made


def caveats(result: Result) -> list[str]:
    """What a reader must know before reading the verdict."""
    names = ", and without ".join(LACKED[name] for name in result.lacks)
    lacking = [LACKING.format(names)] * _lacks_something(result)
    twin = result.twin_notice or TWIN
    searched = [result.search_notice] if result.search_notice else []
    return [twin] * (result.basis == "twin") + searched + lacking


def _lacks_something(result: Result) -> bool:
    """Whether an older release made it, without something that a pass needs today."""
    return is_measured(result) and result.is_outdated()


def passes(result: Result, access: Access) -> bool:
    """Whether this decision is cleared. An unchecked pass clears nothing, but keeps its name."""
    verdict = result.verdict.by_access.get(access) if result.verdict else None
    return verdict is not None and verdict.risk in PASSES and not _lacks_something(result)


def is_proven(result: Result) -> bool:
    """Whether a guarantee rules out a high risk, for this model alone."""
    return bool(result.guarantee and result.covered_by_guarantee)


def decision(result: Result) -> str:
    """What the verdicts mean for a release, and whether a pass rests on tests or on a proof."""
    from rowleak.core.result import pass_rests_on

    if is_useless(result):
        return " ".join(USELESS_STEP)
    if result.verdict is None:
        return "This audit decides nothing about a release."
    verdicts = result.verdict.by_access
    rulings = {access: _ruling(result, access, verdict) for access, verdict in verdicts.items()}
    cleared = [access for access in verdicts if passes(result, access)]
    if cleared:
        rests_on = [pass_rests_on(proven=is_proven(result), basis=result.basis)]
        if result.repair and spent(result.repair):
            rests_on.append("Earlier repairs of the same people raise the ceiling.")
        if any(verdicts[access].gaps for access in cleared):
            rests_on.append("The tests had gaps, which the verdict names.")
        rulings[cleared[-1]] = " ".join([rulings[cleared[-1]], *rests_on])
    return " ".join(rulings.values())


def _ruling(result: Result, access: Access, verdict: Verdict) -> str:
    if verdict.risk in PASSES and not passes(result, access):
        return RULINGS[access]["inconclusive"]
    if verdict.risk in PASSES and is_proven(result):
        return PROVEN_RULINGS[access]
    return RULINGS[access][verdict.risk].format(_leak(verdict).learnt)


def size(result: Result) -> str:
    """How many rows were audited."""
    people = f" of {result.people:,} people" if result.people else ""
    trained = "the twin" if result.basis == "twin" else "the model"
    return f"{result.rows:,} rows{people}, of which {result.members:,} trained {trained}"


def attack_accuracy(result: Result) -> str | None:
    """How often the strongest attack is right, beside a guess."""
    best = result.attacks.get(result.strongest_attack or "")
    if best is None or best.accuracy is None or best.chance_accuracy is None:
        return None
    return (
        f"Asked whether a row was used in training, the {result.strongest_attack} attack is right "
        f"{percent(best.accuracy)} of the time. A guess is right {percent(best.chance_accuracy)} "
        "of the time."
    )


def performance(result: Result) -> str | None:
    """How well the model predicts on each side, beside a constant answer."""
    found = result.performance
    if found is None:
        return None
    # An older result has one constant's figure, which is of both sides together.
    by_side = found.members_chance is not None
    sides = {
        "on its training rows": (found.members, found.members_chance),
        "on the others": (found.non_members, found.chance if by_side else None),
        "for the best constant answer on all rows": (None if by_side else found.chance, None),
    }
    figures = [
        f"{figure(value, found.metric)} {side}"
        + ("" if constant is None else f" (a constant gets {figure(constant, found.metric)})")
        for side, (value, constant) in sides.items()
        if value is not None
    ]
    metric = PERFORMANCE.get(found.metric, found.metric)
    return f"The {result.basis}'s {metric} is {', '.join(figures)}." if figures else None


def ceiling(result: Result) -> str | None:
    """The promise of a result's guarantee, unless its repair's summary has just made it."""
    promise = result.guarantee.promise() if result.guarantee else None
    return None if promise and result.repair and promise in result.repair.summary else promise


def spent(repair: Repair) -> str | None:
    """What all the repairs of these people promise together, if there have been others."""
    total = repair.total
    if total is None:
        return _spent_on_rows(repair)
    if not total.earlier:
        return None
    named = [
        f"{one.job_id} at μ = {one.mu:g} ("
        + (
            f"{one.recognised:,} recognised"
            if one.recognised
            else f"{one.possible:,} not ruled out"
        )
        + ")"
        for one in total.earlier[:MOST_REPAIRS]
    ]
    more = len(total.earlier) - len(named)
    verb = "match those of" if any(one.recognised for one in total.earlier) else "may have trained"
    auc, tpr = (math.ceil(1000 * rate) / 1000 for rate in (total.auc, total.tpr_at_1pct_fpr))
    sentences = [
        f"Some of these people {verb} an earlier repair: "
        f"{', '.join(named)}{f' and {more} more' * bool(more)}. Against someone who holds all of "
        f"those models, the ceiling is an AUC of {figure(auc, 'auc')}, and {percent(tpr)} "
        f"identified at 1% mistakes (μ = {_rounded_up(total.mu)})."
    ]
    if total.recognised_mu < total.mu:
        sentences.append(
            "That counts people who differ in only one cell, and everyone where a table is gone or "
            f"too unlike to compare. Without them, μ = {_rounded_up(total.recognised_mu)}."
        )
    return " ".join([*sentences, "Release just one model of the same people."])


def _spent_on_rows(repair: Repair) -> str | None:
    """An older result has only the total of repairs of the very same rows."""
    if repair.total_mu is None or math.isclose(repair.total_mu, repair.guarantee.mu, rel_tol=1e-3):
        return None
    return (
        "These rows have been repaired before. Against someone who holds all of those models, the "
        f"guarantee is only μ = {_rounded_up(repair.total_mu)}, so release just one."
    )


def _rounded_up(mu: float) -> str:
    return f"{math.ceil(round(100 * mu, 9)) / 100:g}"


def before_and_after(repair: Repair) -> list[tuple[str, str, str, str]]:
    """A repair's figures: each as its name, its value before and after, and its proven ceiling."""

    on_members = repair.compared_on == "members"
    rows_used = "training rows" if on_members else "other rows"

    def shown(value: float | None, metric: str) -> str:
        return "" if value is None else figure(value, metric)

    def figures(side: RepairSide) -> dict[str, str]:
        found = {
            "Overall risk": RISKS[side.risk] if side.risk else "",
            "Strongest attack": side.attack,
            ATTACK_AUC: shown(side.auc, "auc"),
            ATTACK_TPR: shown(side.tpr_at_1pct_fpr, "tpr"),
        }
        if quality := side.performance:
            name = f"Model's {PERFORMANCE.get(quality.metric, quality.metric)} on {rows_used}"
            value = quality.members if on_members else quality.non_members
            found[name] = shown(value, quality.metric)
            found["The same for a constant answer"] = shown(quality.chance, quality.metric)
        return found | {
            f"Model's AUC on {rows_used}": shown(side.test_auc, "auc"),
            repair.about("Recall"): shown(side.recall, "rate"),
            repair.about("Precision"): shown(side.precision, "rate"),
            "Calibration error": shown(side.calibration_error, "rate"),
        }

    before, after = figures(repair.before), figures(repair.after)
    ceilings = dict(zip((ATTACK_AUC, ATTACK_TPR), repair.guarantee.ceilings(), strict=True))
    ceilings["Overall risk"] = f"Below {repair.below}" if repair.below else ""
    rows = [
        (name, before.get(name, ""), after.get(name, ""), ceilings.get(name, ""))
        for name in after | before
    ]
    return [row for row in rows if any(row[1:])]


def losing_groups(repair: Repair) -> list[tuple[str, ...]]:
    """The groups that lose most, as rows under `LOSING_GROUP_HEADINGS`."""
    shown = percent if repair.classes else "{:,.5g}".format
    return [
        (
            f"{group.column}: {group.name}"
            + ("" if group.of_class is None else f" (rate of {group.of_class!r})"),
            f"{group.rows:,}",
            *map(shown, (group.actual, group.before, group.after)),
        )
        for group in repair.losing_groups
    ]


def is_useless(result: Result) -> bool:
    """Whether this is the result of a repair whose model does not clearly beat a constant."""
    return result.repair is not None and result.repair.useful is False


def needs_repair(result: Result) -> bool:
    """Whether a repair is the way out: the model leaks, and is not itself a repaired one."""
    verdicts = result.verdict.by_access.values() if result.verdict else ()
    leaks = any(each.risk in ("medium", "high") for each in verdicts)
    # A repair trains on the members' labels, and compares its model with the original's answers.
    return leaks and result.guarantee is None and bool(result.attacks) and _is_labelled(result)


def _is_labelled(result: Result) -> bool:
    """Whether the audit knew the members and their labels, which a repair needs."""
    given = result.parameters
    return bool(given.get("label_column", True)) and given.get("member_count") is None


def next_steps(result: Result) -> list[tuple[str, str]]:
    """What to do, the most pressing first: each as a short command and its explanation."""
    if result.verdict is None:
        return [("Get a verdict.", "Audit again with a column that marks the training rows.")]
    steps = []
    if (together := result.versions_together) and together.next_step:
        steps.append((VERSIONS_STEP, together.next_step))
    # What only a comparison of versions shows is in no attribute that could be taken out.
    compared = together.summary if together else ""
    if any(found.detail not in compared for found in disclosures(result)):
        how = "Each finding above names the attribute to remove or the setting to change."
        steps.append((DISCLOSURE_STEP, how))
    if step := step_to_verdict(result):
        steps.append(step)
    if result.repair is not None:
        steps.append(USELESS_STEP if is_useless(result) else REPLACE_STEP)
    if needs_repair(result):
        steps += without_optimiser(result)
        how = (
            "A repair trains a replacement with a proven ceiling on every attack, and shows what "
            "that costs in accuracy."
        )
        steps.append((REPAIR_STEP, how))
        leaks = [one for one in result.verdict.by_access.values() if one.risk in ("medium", "high")]
        steps += dict.fromkeys(filter(None, (_leak(one).step for one in leaks)))
    how = "This result is about one model and one table."
    return [*steps, ("Audit again after every retraining.", how)]


def step_to_verdict(result: Result) -> tuple[str, str] | None:
    """What would settle the verdict, if it is in doubt."""
    assert result.verdict is not None
    if any(verdict.confounded for verdict in result.verdict.by_access.values()):
        how = "Split one population at random, train on one part, and hold the other out."
        return "Audit again with comparable rows.", how
    if failed_checks(result):
        return CHECK_STEP
    if not result.attacks:
        return SERVING_STEP
    if result.verdict.risk == "inconclusive":
        return KEEP_FILE_STEP if result.search_notice else GAP_STEP
    return None


def table_notes(result: Result) -> list[str]:
    """How the inputs were read, and what would puzzle someone who checks the figures by hand."""
    notes = [*result.notes, *filter(None, (one.note for one in result.by_group.values()))]
    sort = result.attacks.get("error_sort")
    if sort and sort.accuracy is not None and sort.row_order_accuracy is not None:
        by_hand, fair = sort.row_order_accuracy, sort.accuracy
        notes += [BY_HAND.format(percent(by_hand), percent(fair))] * (abs(by_hand - fair) > 0.02)
    return notes


def without_optimiser(result: Result) -> list[tuple[str, str]]:
    """The step for a file that leaks and holds an optimiser's state."""
    found = result.attacks.get("weights")
    if not found or not found.parameters.get("optimiser_state"):
        return []
    why = "Its state holds the training rows' gradients, which the weights attack read."
    how = f"{why} {found.parameters['without_optimiser']} Then audit the new file."
    return [("Save the network without its optimiser.", how)]


def rename_fields(message: str, names: Mapping[str, str]) -> str:
    """A message with each request field under the name that a form or a command gives it."""
    return FIELD_OR_QUOTED.sub(lambda found: names.get(found[0].strip("`"), found[0]), message)


def figure(value: float, metric: str) -> str:
    """An AUC or an R² to three places, and any other figure as a percentage."""
    return f"{value:.3f}" if metric in ("auc", "r2") else percent(value)


def percent(rate: float) -> str:
    """A rate to one place."""
    # Rounding must not turn "some" into "none", or "most" into "all".
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def plain(value: object) -> str:
    """A recorded JSON value as text."""
    if isinstance(value, Mapping):
        parts = (
            f"{key} ({plain(item)})"
            if isinstance(item, Mapping | list)
            else f"{key}: {plain(item)}"
            for key, item in value.items()
            if item not in (None, [], {})
        )
        text = ", ".join(parts)
    elif isinstance(value, list):
        text = ", ".join(map(plain, value))
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    else:
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text
