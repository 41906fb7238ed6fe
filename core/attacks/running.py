"""Running the attacks, each in its share of the time budget."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import dropwhile

import numpy as np

from rowleak.core.attacks.cuts import was_cut
from rowleak.core.attacks.interface import Attack, Context, Finding
from rowleak.core.registry import ATTACKS, Access
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.cuts import Cut, note_cut
from rowleak.core.runtime.deadline import OutOfTimeError, check_deadline, current_deadline, deadline
from rowleak.core.runtime.faults import log_fault
from rowleak.core.table.prepared import Prepared
from rowleak.errors import InputError, NotApplicableError, OverBudgetError

NOT_REQUESTED = "It was not requested. Add it to `attacks`, or leave `attacks` out."
STOPPED = "It ran past its share of the time budget, and was stopped. Raise time_budget_seconds."
# No attack is stopped sooner, so that a brief stall of the machine cannot change a verdict.
LEAST_SECONDS = 1.0


@dataclass
class Attempts:
    """What became of each attack."""

    findings: dict[str, Finding] = field(default_factory=dict)
    # Why each of the others did not run.
    skipped: dict[str, str] = field(default_factory=dict)
    # The skipped attacks that may apply to the model: they failed, had no time or were not
    # requested.
    missing: set[str] = field(default_factory=set)
    # The attacks that ran, but did less than they would have done in more time.
    cuts: dict[str, Cut] = field(default_factory=dict)

    def settled(self, access: Access) -> "Attempts":
        """What a second look with this access keeps of these.

        It repeats the first attack that was cut, and those after it, which build on that one.
        """
        names = [name for name, entry in ATTACKS.items() if access in ("file", entry.access)]
        kept = set(ATTACKS) - set(dropwhile(lambda name: name not in self.cuts, names))
        return Attempts(
            {name: found for name, found in self.findings.items() if name in kept},
            {name: why for name, why in self.skipped.items() if name in kept},
            self.missing & kept,
            {name: cut for name, cut in self.cuts.items() if name in kept},
        )

    def take_over(self, name: str, other: "Attempts") -> bool:
        """Copies what became of an attack in `other`. False if that holds nothing of it."""
        if name in other.findings:
            self.findings[name] = other.findings[name]
        elif name in other.skipped:
            self.skipped[name] = other.skipped[name]
        self.missing |= other.missing & {name}
        if name in other.cuts:
            self.cuts[name] = other.cuts[name]
        return name in other.findings or name in other.skipped


def within(seconds: float) -> AbstractContextManager[None]:
    """A deadline so many seconds from now, or the one in force if that comes sooner."""
    return deadline(min(time.monotonic() + max(seconds, LEAST_SECONDS), current_deadline()))


def run_attacks(
    chosen: Sequence[str],
    prepared: Prepared,
    context: Context,
    progress: Callable[[str, float], None],
    settled: Attempts | None = None,
) -> Attempts:
    """Like `try_attacks`, but it is an error if none of the attacks could run."""
    attempts = try_attacks(chosen, prepared, context, progress, settled)
    if not attempts.findings:
        reasons = " ".join(f"{name}: {attempts.skipped[name]}" for name in chosen)
        raise InputError(f"No attack could run. {reasons}", code="no_attack_applies")
    return attempts


def try_attacks(
    chosen: Sequence[str],
    prepared: Prepared,
    context: Context,
    progress: Callable[[str, float], None],
    settled: Attempts | None = None,
) -> Attempts:
    """Runs the chosen attacks in the registry's order. `context` holds their joint budget.

    Each may also use the time that earlier ones left over, but not the shares of later ones. So a
    slow attack never costs a quick one its turn. Those in `settled` are not run again.
    """
    attempts, done, shown, started = Attempts(), 0.0, 0.0, time.monotonic()
    has_file = prepared.evidence.has_file
    sharing = [name for name in chosen if has_file or ATTACKS[name].access == "query"]
    for name, entry in ATTACKS.items():
        if name not in chosen:
            attempts.skipped[name] = NOT_REQUESTED
            if entry.instead_of is None:
                attempts.missing.add(name)
            continue
        own_shares = [one for one in {name, *sharing} if ATTACKS[one].instead_of not in chosen]
        share = entry.effort / max(sum(ATTACKS[one].effort for one in own_shares), entry.effort)
        seconds = share * context.budget_seconds

        def report(
            part: float, name: str = name, start: float = done, share: float = share
        ) -> None:
            nonlocal shown
            shown = min(max(shown, start + share * min(1.0, part)), 1.0)
            progress(name, shown)
            if 0 < part < 1:
                check_deadline()

        own = replace(
            context, budget_seconds=seconds, progress=report, earlier=dict(attempts.findings)
        )
        done += share
        if settled and attempts.take_over(name, settled):
            continue
        now = time.monotonic()
        due = min(max(started + done * context.budget_seconds, now + seconds), current_deadline())
        with deadline(max(due, now + LEAST_SECONDS)):
            report(0)
            _attempt(name, prepared, own, attempts)
        if name in attempts.findings and was_cut(attempts.findings[name]):
            took, needs_file = time.monotonic() - now, entry.access == "file"
            attempts.cuts[name] = Cut(f"the {name} attack", seconds, needs_file, took)
    for cut in attempts.cuts.values():
        note_cut(cut)
    return attempts


def _attempt(name: str, prepared: Prepared, context: Context, attempts: Attempts) -> None:
    """Runs one attack, and records its finding or why it has none in `attempts`."""
    evidence = prepared.evidence
    if ATTACKS[name].access == "file" and not evidence.has_file:
        attempts.skipped[name] = "It needs the model's file."
        return
    if ATTACKS[name].access == "query" and not evidence.has_errors:
        attempts.skipped[name] = "A regressor's answers say nothing without the rows' labels."
        return
    attack: Attack = getattr(import_module(f"rowleak.core.attacks.{name}"), name)
    try:
        finding = attack(evidence, context)
        if ATTACKS[name].access == "file" and finding.scale != "log_odds":
            raise ValueError("A file attack must return log-odds.")
        attempts.findings[name] = _with_copies_averaged(finding, prepared.alike)
    except NotApplicableError as error:
        attempts.skipped[name] = error.message
        if isinstance(error, OverBudgetError):
            attempts.missing.add(name)
    except OutOfTimeError:
        attempts.skipped[name] = STOPPED
        attempts.missing.add(name)
    except Exception as error:
        kind = log_fault(f"The {name} attack", error)
        remedy = (
            "Give the audit more memory, or a smaller time_budget_seconds."
            if isinstance(error, MemoryError)
            else "This is a fault in rowleak, and the log says where. Please report it."
        )
        attempts.skipped[name] = f"It failed with {kind}. {remedy}"
        attempts.missing.add(name)


def _with_copies_averaged(finding: Finding, alike: Ints) -> Finding:
    if control := finding.control:
        control = replace(
            control,
            scores=_average_copies(control.scores, np.unique_inverse(alike[control.rows])[1]),
            fit_outside=_average_copies(control.fit_outside, alike),
        )
    return replace(finding, scores=_average_copies(finding.scores, alike), control=control)


def _average_copies(scores: Floats, alike: Ints) -> Floats:
    """Gives identical rows their mean score, since any difference between them is noise.

    `alike`, of shape (n_rows,) and ascending, numbers the groups of identical rows.
    """
    scores = np.asarray(scores, dtype=np.float64)
    if scores.shape != alike.shape or not np.isfinite(scores).all():
        raise ValueError("An attack must give each row one finite score.")
    if alike[-1] + 1 == len(alike):
        return scores
    # Measured from the first copy, so that copies which agree keep their score to the last bit.
    first = scores[np.flatnonzero(np.diff(alike, prepend=-1))]
    shift = np.bincount(alike, scores - first[alike]) / np.bincount(alike)
    return np.asarray((first + shift)[alike])
