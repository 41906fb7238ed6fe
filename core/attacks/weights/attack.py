"""The weights attack: solves each network's equations, and learns from copies what that shows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from rowleak.core.attacks.interface import Context, Finding
from rowleak.core.attacks.prior import (
    built_on,
    hint_sources,
    member_chances,
    prior_log_odds,
    reference_hint,
)
from rowleak.core.attacks.weights import recipe
from rowleak.core.attacks.weights.combining import Combined, combine
from rowleak.core.attacks.weights.copies import train_copy
from rowleak.core.attacks.weights.exact import exact_seconds, is_nearly_exact
from rowleak.core.attacks.weights.loss_curve import LossCurve, shows_weights
from rowleak.core.attacks.weights.readings import readings
from rowleak.core.contents.network import Network
from rowleak.core.contents.parts import Part
from rowleak.core.models.refit import Shape
from rowleak.core.references.encoding import Singles
from rowleak.core.references.work import Work
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.runtime.threads import one_thread
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents, quietly
from rowleak.errors import NotApplicableError, OverBudgetError

# Each half of the copies is compared with the rest, in pairs, so they come in fours.
FEWEST_COPIES, USUAL_COPIES, MOST_COPIES = 4, 8, 16
# More than the usual number are trained only until they cost this much in all.
NEGLIGIBLE_SECONDS = 10.0
# Fewer than usual will do if, between them, they have this many members and as many non-members.
ENOUGH_EXAMPLES = 4000
FEWEST_ROWS = 20
# Rows times the width of their gradients. Each takes about 40 bytes at the peak.
MOST_FACTORS = 30_000_000
# The network's fit must correlate with its copies' at least this well, relative to their own.
LEAST_LIKENESS = 0.8
UNLIKE = (
    "Copies of the network do not behave like it, so they cannot show what its weights give away. "
    "Check that the table is in the form used in training, and give any class or sample weights in "
    "weight_column."
)
DIVERGED = (
    "Training copies of the network diverged. Check that the table has the scaling used in "
    "training, or serve the model without publishing it."
)


@dataclass(frozen=True)
class Read:
    """What the attack made of one network."""

    combined: Combined
    parameters: dict[str, Any]
    gaps: list[str]
    shows_weights: Callable[[Bools], bool] | None


def weights(evidence: Evidence, context: Context) -> Finding:
    """Scores each row with its log-odds of membership, given the networks in the file."""
    if evidence.model is None or not evidence.model.has_file:
        raise NotApplicableError("Predictions hold no weights. Supply the model's file.")
    with quietly(), one_thread():
        parts = [part for part in contents(evidence) if part.network]
        if not parts:
            raise NotApplicableError(f"This {evidence.model.description.type} has no network.")
        if (
            not evidence.labelled
            or min(len(evidence.labels), 10 * evidence.member_count) < FEWEST_ROWS
        ):
            raise OverBudgetError(f"It needs at least {FEWEST_ROWS} rows, and their labels.")
        own = replace(context, budget_seconds=context.budget_seconds / len(parts))
        work = Work(own, np.random.default_rng(context.seed), evidence.people)
        read = [
            _read(part, evidence, work, until=done / len(parts))
            for done, part in enumerate(parts, start=1)
        ]
    prior, earlier = prior_log_odds(evidence, context)
    # The other file attacks take only a hint from the answers. Here they count in full, since
    # `from_weights` is what the weights add to them.
    answers = [context.earlier[name].scores for name in hint_sources(context)]
    controls = (context.earlier[name].control for name in hint_sources(context))
    if not any(control and control.own_recipe for control in controls):
        # The copies are more like the network than a stand-in is.
        answers.append(np.mean([one.combined.from_answers for one in read], axis=0))
    from_answers = np.mean(answers, axis=0)
    scores = prior - reference_hint(context) + from_answers
    scores += np.sum([one.combined.from_weights for one in read], axis=0)
    sizes: dict[str, int] = {}
    for part in parts:
        sizes[part.name] = sizes.get(part.name, 0) + (part.network.size if part.network else 0)
    remedies = [part.remedy for part in parts if part.network and part.network.has_state]
    parameters = read[0].parameters | {
        "networks": len(parts),
        "optimiser_state": bool(remedies),
        "without_optimiser": remedies[0] if remedies else None,
        "builds_on": earlier,
    }
    return Finding(
        scores,
        parameters,
        built_on(earlier),
        gaps=tuple(dict.fromkeys(gap for one in read for gap in one.gaps)),
        scale="log_odds",
        sums_by_part=sizes,
        expected_auc=max(one.combined.aucs[1] for one in read),
        tests_of_weights=tuple(one.shows_weights for one in read if one.shows_weights),
    )


def _read(part: Part, evidence: Evidence, work: Work, *, until: float) -> Read:
    assert part.network is not None
    assert part.received is not None
    network, rows = _as_fitted(part.network, part.share, evidence), len(evidence.labels)
    if rows * recipe.width(network) > MOST_FACTORS:
        most = MOST_FACTORS // recipe.width(network)
        raise OverBudgetError(
            f"It can hold this network's gradients for {most:,} rows. Serve the model without "
            "publishing it, or train a narrower one."
        )
    table = part.received()
    inputs = np.asarray(table.toarray() if sparse.issparse(table) else table, dtype=np.float64)
    network, seconds = _with_recipe(network, inputs, evidence, work)
    solving = exact_seconds(rows, network.size)
    exact = is_nearly_exact(network, rows) and solving < seconds / (2 * USUAL_COPIES)
    count, wanted = _copy_count(network, evidence, seconds, solving if exact else 0)
    inside, chances = _subsets(evidence, count, work)
    jobs = list(zip(inside, work.seeds(count), strict=True))
    copy = partial(_copy_readings, network, inputs, chances, exact=exact)
    found = [one for one in work.map(copy, jobs, until=0.95 * until) if one is not None]
    if len(found) < count:
        raise OverBudgetError(DIVERGED)
    copies = np.array([one[0] for one in found])
    target = readings(network, inputs, member_chances(evidence), exact=exact)
    combined = combine(target, copies, inside, chances, work.rng)
    likeness = _likeness(target[:, 0], copies[:, :, 0])
    gaps = [UNLIKE] * (likeness < LEAST_LIKENESS)
    if count < wanted:
        gaps.append(
            f"The time budget allowed {count} copies of the network instead of {wanted}. Raise "
            "time_budget_seconds."
        )
    parameters = {
        "weights": network.size,
        "solved_exactly": exact,
        "copies": count,
        "copies_trained_by": f"{network.training.steps} steps of {network.training.optimiser}",
        "likeness": round(likeness, 3),
        "copies_auc_from_answers": round(combined.aucs[0], 3),
        "copies_auc": round(combined.aucs[1], 3),
        "trust": combined.trust,
    }
    # The record is of the members only if each of them trained the network, as they are.
    plain = part.share == 1 and not part.altered and network.sample_weights is None
    curve = LossCurve.of(network, inputs) if plain else None
    usual = np.array([one[1] for one in found])
    return Read(combined, parameters, gaps, partial(shows_weights, curve, usual) if curve else None)


def _as_fitted(network: Network, share: float, evidence: Evidence) -> Network:
    """The network as trained on `share` of the members, with the table's sample weights."""
    training, factors = network.training, evidence.fit_arguments.weights
    mean = float(factors.mean()) if factors is not None and training.weighted_mean else 1.0
    network = network.penalised(lambda one: one.l2 / mean, share=training.share * share)
    return network if factors is None else replace(network, sample_weights=factors / mean)


def _with_recipe(
    network: Network, inputs: Floats, evidence: Evidence, work: Work
) -> tuple[Network, float]:
    """The network with all that is needed to train it again, and the seconds that are left."""
    budget, members = work.context.budget_seconds, _trained_on(network, evidence)
    recipes = recipe.candidates(network, members, budget / 30)
    if len(recipes) == 1 and network.training.steps is not None:
        return recipes[0], budget
    reading = 2 * recipe.reading_seconds(network, len(inputs))
    seconds = sum(1.5 * recipe.training_seconds(one, members) + reading for one in recipes)
    if seconds > 0.7 * budget:
        if network.training.steps is None:
            raise _over_budget()
        return recipes[0], budget
    inside = _subsets(evidence, USUAL_COPIES, work)[0][0]
    attempt = partial(
        recipe.tried, target=network, inputs=inputs, inside=inside, seed=work.seeds(1)[0]
    )
    found = work.map(attempt, recipes, until=work.done + 0.01)
    return min(found, key=lambda pair: pair[0])[1], budget - seconds


def _copy_count(
    network: Network, evidence: Evidence, seconds: float, solving: float
) -> tuple[int, int]:
    """How many copies to train in `seconds`, and how many a verdict needs."""
    rows, members = len(evidence.labels), evidence.member_count
    reading = recipe.reading_seconds(network, rows) + solving
    each = recipe.training_seconds(network, _trained_on(network, evidence)) + reading
    rarer_side = min(members, rows - members)
    wanted = FEWEST_COPIES if FEWEST_COPIES * rarer_side >= ENOUGH_EXAMPLES else USUAL_COPIES
    usual = MOST_COPIES if rarer_side < rows / 3 else max(USUAL_COPIES, NEGLIGIBLE_SECONDS / each)
    count = int(min(usual, MOST_COPIES, (seconds - reading) / each)) // 4 * 4
    if count < FEWEST_COPIES:
        raise _over_budget()
    return count, wanted


def _over_budget() -> OverBudgetError:
    return OverBudgetError(
        "The time budget is too short to train copies of the network. Raise time_budget_seconds."
    )


def _trained_on(network: Network, evidence: Evidence) -> int:
    return max(1, round(evidence.member_count * network.training.share))


def _subsets(evidence: Evidence, count: int, work: Work) -> tuple[Bools, Floats]:
    """Each copy's members, in shape (count, n_rows), and each row's chance of being one."""
    rows = len(evidence.labels)
    if not (alternatives := evidence.alternatives):
        inside = work.subsets(Shape(rows, evidence.member_count, 0, 0, 1), count)
        return inside, np.full(rows, inside.mean())
    # Adding Gumbel noise to log-chances and taking the greatest draws one candidate for each row.
    owners, chances = alternatives.owners, alternatives.chances
    inside = np.zeros((count, rows), dtype=bool)
    for subset in inside:
        keys = np.log(chances / (1 - alternatives.total(chances))) + work.rng.gumbel(size=rows)
        best = work.rng.gumbel(size=owners.max() + 1)
        np.maximum.at(best, owners, keys)
        subset[:] = keys == best[owners]
    return inside, chances


def _copy_readings(
    network: Network, inputs: Floats, chances: Floats, job: tuple[Bools, int], *, exact: bool
) -> tuple[Singles, Floats] | None:
    """One copy's readings and its loss curve's departures. None if training diverged."""
    rng, members = np.random.default_rng(job[1]), np.flatnonzero(job[0])
    rows = rng.permutation(members)[: max(1, round(len(members) * network.training.share))]
    with np.errstate(all="ignore"):
        if (copy := train_copy(network, inputs, rows, rng)) is None:
            return None
        curve = LossCurve.of(copy, inputs)
        departures = curve.departures(job[0]) if curve else np.zeros(2)
        return readings(copy, inputs, chances, exact=exact), departures


def _likeness(target: Singles, copies: Singles) -> float:
    """The correlation of the target's fit with the copies', relative to the least of their own."""
    total = copies.sum(axis=0)
    rests = (total - one - copies[at ^ 1] for at, one in enumerate(copies))
    least = min(np.corrcoef(one, rest)[0, 1] for one, rest in zip(copies, rests, strict=True))
    return float(np.clip(np.corrcoef(target, total)[0, 1] / least, 0, 1)) if least > 0 else 1.0
