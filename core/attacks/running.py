"""The attacks, and how they are run."""

import logging
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module

import numpy as np

from rowleak.core.attack import Attack, Context, Finding
from rowleak.core.model import Floats, Ints
from rowleak.core.prepare.columns import listing
from rowleak.core.prepare.evidence import Prepared
from rowleak.core.registry import ATTACKS
from rowleak.errors import InputError, NotApplicableError, OverBudgetError

logger = logging.getLogger(__name__)


def load(name: str) -> Attack:
    """The attack that is registered under this name."""
    attack: Attack = getattr(import_module(f"rowleak.core.attacks.{name}"), name)
    return attack


@dataclass
class Outcome:
    findings: dict[str, Finding] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    # The skipped attacks that applied to the model, but broke.
    failed: list[str] = field(default_factory=list)


def choose(requested: Sequence[str] | None) -> list[str]:
    if requested is None:
        return list(ATTACKS)
    if unknown := [name for name in requested if name not in ATTACKS]:
        raise InputError(f"Unknown attacks: {listing(unknown)}. Choose from {listing(ATTACKS)}.")
    if not requested:
        raise InputError("attacks is empty. Leave it out to run every attack that applies.")
    return [name for name in ATTACKS if name in requested]


def run_attacks(
    chosen: Sequence[str],
    prepared: Prepared,
    context: Context,
    progress: Callable[[str, float], None],
) -> Outcome:
    """`context` holds the budget of all the attacks together."""
    outcome, done = Outcome(), 0.0
    for name, entry in ATTACKS.items():
        if name not in chosen:
            outcome.skipped[name] = "It was not requested. Add it to attacks, or leave attacks out."
            continue
        share = entry.effort / sum(ATTACKS[other].effort for other in chosen)

        def report(
            part: float, name: str = name, start: float = done, share: float = share
        ) -> None:
            progress(name, start + share * min(1.0, part))

        report(0)
        own = replace(
            context,
            budget_seconds=share * context.budget_seconds,
            progress=report,
            earlier=dict(outcome.findings),
        )
        _attempt(name, prepared, own, outcome)
        done += share
    if not outcome.findings:
        reasons = " ".join(f"{name}: {outcome.skipped[name]}" for name in chosen)
        raise InputError(f"No attack could run. {reasons}", code="no_attack_applies")
    return outcome


def _attempt(name: str, prepared: Prepared, context: Context, outcome: Outcome) -> None:
    try:
        finding = load(name)(prepared.evidence, context)
        outcome.findings[name] = replace(finding, scores=_settle(finding.scores, prepared.alike))
    except OverBudgetError as error:
        outcome.skipped[name] = error.message
        outcome.failed.append(name)
    except NotApplicableError as error:
        outcome.skipped[name] = error.message
    except Exception as error:
        # The error's own text may quote a cell, so only its type and place are passed on.
        kind, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        logger.error("The %s attack failed with %s:\n%s", name, kind, place)
        remedy = (
            "Give the audit more memory, or a smaller time_budget_seconds."
            if isinstance(error, MemoryError)
            else "This is a fault in rowleak, and the log says where. Please report it."
        )
        outcome.skipped[name] = f"It failed with {kind}. {remedy}"
        outcome.failed.append(name)


def _settle(scores: Floats, alike: Ints) -> Floats:
    """Give the copies of a row their mean score: whatever sets them apart is the attack's noise."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.shape != alike.shape or not np.isfinite(scores).all():
        raise ValueError("An attack must give each row one finite score.")
    if alike[-1] + 1 == len(alike):
        return scores
    # Measured from the first copy, so that copies which agree keep their score to the last bit.
    first = scores[np.flatnonzero(np.diff(alike, prepend=-1))]
    settled: Floats = (first + np.bincount(alike, scores - first[alike]) / np.bincount(alike))[
        alike
    ]
    return settled
