"""Plan the references: how many the time budget buys, and the rows and seed of each."""

from collections.abc import Sequence
from math import ceil, inf

from rowleak.core.models.refit import Shape
from rowleak.core.references import cost
from rowleak.core.references.tasks import Supply, Task, with_keys
from rowleak.core.references.trainer import Trainer
from rowleak.core.references.work import Work
from rowleak.core.runtime.resources import Resources
from rowleak.errors import OverBudgetError

# Advice that rests on a clock adds a quarter, since a machine's speed varies.
SPARE = 1.25
# No smaller budget is advised, since it would leave the other attacks too little.
LEAST_ADVISED_SECONDS = 60


def plan(recipe: Trainer, shape: Shape, budget: float, work: Work) -> tuple[list[Task], Supply]:
    """The tasks that fit the budget, or no task if too few do.

    If one worker can train the usual number in time, the plan depends on nothing else. Otherwise
    stored references and free workers stretch the budget, up to that number.
    """
    each = cost.reference_seconds(recipe.estimator, shape)
    alone = cost.reference_count(shape, each, budget)
    most = max(alone, cost.usual_count(shape, each)) if work.store else alone
    start = work.rng.bit_generator.state
    for count in range(most, cost.FEWEST_REFERENCES - 1, -2):
        work.rng.bit_generator.state = start
        drawn = zip(work.subsets(shape, count), work.seeds(count), strict=True)
        tasks, supply = look_up([Task(recipe, *one, each) for one in drawn], work)
        untrained = count - len(supply.stored)
        if count == alone or cost.seconds(shape, each, count, untrained, supply.workers) <= budget:
            return tasks, supply
    work.rng.bit_generator.state = start
    return [], Supply()


def look_up(tasks: Sequence[Task], work: Work) -> tuple[list[Task], Supply]:
    """Gives the tasks their keys, if they take long enough to be worth storing."""
    if work.store and sum(task.seconds for task in tasks) > cost.NEGLIGIBLE_SECONDS:
        tasks = with_keys(tasks)
        if keys := [task.key for task in tasks if task.key]:
            return tasks, work.store.look_up(keys)
    return list(tasks), Supply()


def advice(shape: Shape, each: float, context: Resources, spent: float = 0.0) -> str:
    """What budget, or how many workers, would buy the usual number of references.

    `each` is the seconds for one, and `spent` the seconds that go on choosing a stand-in.
    """
    count = cost.usual_count(shape, each)
    whole = _whole_budget(context.budget_seconds, context)

    def budget_for(workers: int) -> int:
        return _whole_budget(spent + cost.seconds(shape, each, count, count, workers), context)

    raise_it = f"Raise time_budget_seconds to {max(budget_for(1), LEAST_ADVISED_SECONDS)}"
    if budget_for(count) >= budget_for(1):
        return f"{raise_it}."
    if enough := [workers for workers in range(2, count + 1) if budget_for(workers) <= whole]:
        return f"{raise_it}, or audit on a service with {enough[0]} free workers."
    if budget_for(1) <= LEAST_ADVISED_SECONDS:
        return f"{raise_it}."
    shared = max(budget_for(count), LEAST_ADVISED_SECONDS)
    return f"{raise_it}, or to {shared} on a service with {count} free workers."


def over_budget(
    shape: Shape, each: float, context: Resources, spent: float = 0.0
) -> OverBudgetError:
    """The error for a budget that does not buy even the fewest useful references."""
    return OverBudgetError(
        f"Even {cost.FEWEST_REFERENCES} reference models do not fit this attack's share of the "
        f"time budget, which is {context.budget_seconds:,.0f} s. "
        f"{advice(shape, each, context, spent)}"
    )


def too_slow(
    shape: Shape, tasks: Sequence[Task], done: int, seconds: float, context: Resources
) -> OverBudgetError:
    """The error for references that took longer than estimated: `done` of them in `seconds`."""
    # A larger budget may plan more references than this one did.
    count = cost.reference_count(shape, tasks[0].seconds, inf)
    needed = cost.fixed_seconds(shape) + SPARE * count * seconds / max(done, 1)
    return OverBudgetError(
        f"It ran past its share of the time budget with {done} of {len(tasks)} reference models "
        f"trained, and was stopped. Raise time_budget_seconds to {'about' if done else 'at least'} "
        f"{max(_whole_budget(needed, context), LEAST_ADVISED_SECONDS)}."
    )


def _whole_budget(seconds: float, context: Resources) -> int:
    """The audit's budget that would give this attack a share of `seconds`."""
    whole = context.whole_budget_seconds or context.budget_seconds
    return ceil(round(seconds * whole / context.budget_seconds, 6))
