"""Makes each assessment, and spends the rest of the time budget before clearing a model.

Work is planned for a share of the budget, and most of the budget is usually left at the end. If a
verdict would then pass on work that was cut to fit, that work is done again with a larger share.
The two looks divide the chance of a false claim between them, so the worse of the two may stand.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, get_args

from rowleak.core.assessments.interface import Case, FirstLook, Outcome
from rowleak.core.assessments.verdict import RANK, join_sentences, overall_verdict
from rowleak.core.registry import ASSESSMENTS, Access
from rowleak.core.runtime.cuts import Cut, recording_cuts
from rowleak.core.runtime.deadline import OutOfTimeError, deadline
from rowleak.core.thresholds import LOW, MEDIUM

# A share that grows by less than this factor buys too little to be worth doing the work again.
LEAST_STRETCH = 1.25
# The part of the time left that a second look is expected to fill. The rest is for its statistics.
FILLED = 0.8
STILL_CUT = "Even with the rest of the time budget, some work was cut to fit: {}."

# Gives an assessment its case, from its name and the outcomes of those before it.
CaseFor = Callable[[str, Mapping[str, Outcome]], Case]


@dataclass(frozen=True)
class Look:
    """One assessment, made once."""

    outcome: Outcome
    cuts: Sequence[Cut]
    seconds: float

    def cuts_for(self, access: Access) -> list[Cut]:
        """The cuts that bear on this access."""
        return [cut for cut in self.cuts if cut.bears_on(has_file=access == "file")]

    def work_cut(self, access: Access) -> list[str]:
        """The same in words."""
        return list(dict.fromkeys(cut.work for cut in self.cuts_for(access)))

    def seconds_again(self, access: Access) -> float:
        """How much of its time went on work that a second look would repeat."""
        took = [cut.took for cut in self.cuts_for(access)]
        return sum(filter(None, took)) if took and None not in took else self.seconds


def assess_all(
    case_for: CaseFor, budget: float, *, has_file: bool
) -> tuple[dict[str, Outcome], dict[str, Any]]:
    """Each assessment's outcome, and entries for the result's `parameters` on what was cut."""
    end = time.monotonic() + budget
    looks: dict[str, Look] = {}
    record: dict[str, Any] = {}
    with recording_cuts() as cuts:
        for name in ASSESSMENTS:
            looks[name] = _look(name, case_for(name, _outcomes(looks)), cuts)
        # Whoever holds the file can also query it, so a look for publishing serves both.
        access = next(reversed(_passing(looks, has_file=has_file)), None)
        if access and (stretch := _stretch(looks, access, budget, end)) >= LEAST_STRETCH:
            record["second_look"] = {"at": _listed(looks, access), "shares_times": stretch}
            with deadline(end):
                looks = _look_again(looks, case_for, access, stretch, cuts, end)
    if still_cut := _listed(looks, "file"):
        record["cut_to_fit"] = still_cut
    passing = _passing(looks, has_file=has_file)
    return {name: _saying_cuts(look, passing) for name, look in looks.items()}, record


def _look(name: str, case: Case, cuts: Sequence[Cut]) -> Look:
    before, started = len(cuts), time.monotonic()
    outcome = import_module(f"rowleak.core.assessments.{name}").assess(case)
    return Look(outcome, cuts[before:], time.monotonic() - started)


def _outcomes(looks: Mapping[str, Look]) -> dict[str, Outcome]:
    return {name: look.outcome for name, look in looks.items()}


def _passing(looks: Mapping[str, Look], *, has_file: bool) -> list[Access]:
    """The accesses whose verdict is low, or finds nothing."""
    verdict = overall_verdict(_outcomes(looks), has_file=has_file)
    accesses: Sequence[Access] = get_args(Access)[: 1 + has_file]
    return [each for each in accesses if verdict and RANK[verdict.by_access[each].risk] <= LOW]


def _to_repeat(looks: Mapping[str, Look], access: Access) -> list[str]:
    """The first assessment that was cut, and those after it, which build on it."""
    names = list(looks)
    return next((names[at:] for at, name in enumerate(names) if looks[name].cuts_for(access)), [])


def _stretch(looks: Mapping[str, Look], access: Access, budget: float, end: float) -> float:
    """The factor by which the shares grow in a second look. 1 if nothing was cut.

    The largest share that was cut becomes the whole budget. The clock lowers the factor only if the
    first look shows that so much work would not finish, so the scores seldom depend on the machine.
    """
    shares = [cut.share for look in looks.values() for cut in look.cuts_for(access)]
    if not shares:
        return 1.0
    took = sum(looks[name].seconds_again(access) for name in _to_repeat(looks, access))
    return round(min(budget / max(shares), FILLED * (end - time.monotonic()) / max(took, 1e-3)), 2)


def _look_again(
    first: Mapping[str, Look],
    case_for: CaseFor,
    access: Access,
    stretch: float,
    cuts: Sequence[Cut],
    end: float,
) -> dict[str, Look]:
    looks, names = dict(first), list(first)
    for name in _to_repeat(first, access):
        case = case_for(name, {each: looks[each].outcome for each in names[: names.index(name)]})
        again = _stretched(case, stretch, FirstLook(first[name].outcome, access))
        try:
            second = _look(name, again, cuts)
        except OutOfTimeError:
            break
        looks[name] = _standing(first[name], second, access, is_late=time.monotonic() > end)
    return looks


def _stretched(case: Case, stretch: float, first_look: FirstLook) -> Case:
    context = replace(case.context, budget_seconds=stretch * case.context.budget_seconds)
    return replace(
        case,
        context=context,
        first_look=first_look,
        progress=lambda stage, _: case.progress(f"second look: {stage}", 1),
    )


def _standing(first: Look, second: Look, access: Access, *, is_late: bool) -> Look:
    """The second look, unless it showed less or the end of the budget left it inconclusive."""
    before, after = first.outcome.verdicts, second.outcome.verdicts
    if access not in before or access not in after:
        return first
    risk = after[access].risk
    if RANK[risk] < RANK[before[access].risk] or (is_late and risk == "inconclusive"):
        return first
    # A leak in the file stands, even if a look that was taken for the answers' sake misses it.
    leaks = {
        each: verdict
        for each, verdict in before.items()
        if RANK[verdict.risk] >= MEDIUM and RANK[verdict.risk] > RANK[after[each].risk]
    }
    return replace(second, outcome=replace(second.outcome, verdicts={**after, **leaks}))


def _listed(looks: Mapping[str, Look], access: Access) -> dict[str, list[str]]:
    """The work that was cut, by assessment."""
    return {name: work for name, look in looks.items() if (work := look.work_cut(access))}


def _saying_cuts(look: Look, passing: Sequence[Access]) -> Outcome:
    """The outcome, in which each verdict that clears the model names the work that was cut."""
    verdicts = dict(look.outcome.verdicts)
    for access, verdict in verdicts.items():
        if access in passing and (work := look.work_cut(access)):
            gap = STILL_CUT.format(", ".join(work))
            said = {"summary": join_sentences([verdict.summary, gap]), "gaps": [*verdict.gaps, gap]}
            verdicts[access] = verdict.model_copy(update=said)
    return replace(look.outcome, verdicts=verdicts)
