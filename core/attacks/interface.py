"""What an attack is given and what it returns.

To add an attack, write the function `NAME` in the module `rowleak.core.attacks.NAME`, and give it
an entry in `rowleak.core.registry.ATTACKS`. The function is an `Attack`, and must:

- raise NotApplicableError if the model has nothing for it to read, or OverBudgetError if it has but
  the work does not fit the budget. The second fails the `attacks` check;
- plan its work from `context.budget_seconds` and never from a clock, and draw its random numbers
  from `context.seed`, so that the same request gives the same scores;
- call `context.progress` between steps, which is where an attack that is out of time is stopped;
- quote no cell of the table in its parameters, notes, gaps or errors.

A file attack, whose entry has `reads`, runs only when `evidence.has_file`. It adds its own evidence
to `prior.prior_log_odds` and returns the sum, with `scale="log_odds"`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from rowleak.core.references.control import Control
from rowleak.core.references.tasks import ReferenceStore
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.runtime.resources import Resources
from rowleak.core.table.evidence import Evidence


@dataclass(frozen=True)
class Finding:
    """The result of one attack."""

    # Shape (n_rows,), all finite. Higher means more likely a member.
    scores: Floats
    # JSON values that record how the attack ran. They are for display, and decide nothing.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # Reasons why the attack did too little to support a verdict below medium, each with a remedy.
    gaps: tuple[str, ...] = ()
    # How the same attack fared on reference models, for the `control` check.
    control: Control | None = None
    # For a file attack, its AUC on copies of the model. Far less on the model fails `control`.
    expected_auc: float = 0.5
    # For the `attacks` check. Given the true members, each says whether the model differs from its
    # copies as one does that was fitted with sample weights.
    tests_of_weights: tuple[Callable[[Bools], bool], ...] = ()
    # What the scores mean, which decides how later attacks use them:
    #   rank       Only their order matters. No later attack uses them.
    #   log_ratio  Log likelihood ratios of membership. Later attacks add them to their prior.
    #   log_odds   Posterior log-odds of membership. A file attack's are the next one's prior.
    scale: Literal["rank", "log_ratio", "log_odds"] = "rank"
    # For the inventory, by `Part.name`: how many sums each part keeps, and how many of its numbers
    # the attack had to leave out. Too many left out fail the `whole_file` check.
    sums_by_part: Mapping[str, int] = field(default_factory=dict)
    unread_by_part: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Context(Resources):
    """What an attack may spend, and what it may build on."""

    # The findings of the attacks that ran before this one, by name.
    earlier: Mapping[str, Finding] = field(default_factory=dict)
    # Log likelihood ratios of membership from earlier releases, which `leaf` takes as its prior.
    from_releases: Floats | float = 0.0
    # Where references are kept between audits. Only a service has such a place.
    store: ReferenceStore | None = None


Attack = Callable[[Evidence, Context], Finding]
