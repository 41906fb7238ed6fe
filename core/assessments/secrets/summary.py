"""What an attack on a secret found, in words. No sentence quotes a value."""

import math

from rowleak.core.assessments.secrets.measuring import Measured
from rowleak.core.registry import Access
from rowleak.core.result import SecretResult
from rowleak.core.statistics.ceilings import largest_mu
from rowleak.core.thresholds import MEDIUM, Thresholds

SUBJECTS: dict[Access, str] = {"query": "The model's answers give", "file": "The file gives"}


def describe(name: str, access: Access, found: Measured) -> str:
    """The counts that the level rests on, or that nothing was found."""
    recovery = found.recovery
    if found.level:
        who = (
            "people with its rarest value, which"
            if recovery.rarest_value_only
            else "people whose value"
        )
        doubt = " The sample cannot rule out a high risk." * found.too_small
        return (
            f"{SUBJECTS[access]} away `{name}` for {recovery.members_found:,} of "
            f"{recovery.members:,} {who} could not have been guessed. The same attack finds it for "
            f"{recovery.non_members_found:,} of {recovery.non_members:,} such people who did not "
            f"train the model.{' The difference is small.' * (found.level < MEDIUM)}{doubt}"
        )
    if found.too_small:
        return (
            f"The sample cannot rule out a high risk for `{name}`: too few non-members have a "
            "value that could not have been guessed. Give more non-members."
        )
    if not recovery.members:
        return f"An imputer finds `{name}` for every member, so the model has nothing to add."
    return f"`{name}` was not found clearly more often for members than for others."


def counts(result: SecretResult) -> str:
    """The number of people where nothing was found, which the summary leaves out."""
    found = result.recovery
    if result.risk != "none_found" or not found or not found.members:
        return ""
    return (
        f"It was found for {found.members_found:,} of {found.members:,} members whose value could "
        f"not have been guessed, and for {found.non_members_found:,} of {found.non_members:,} "
        "others."
    )


def deciding_bound(result: SecretResult, thresholds: Thresholds) -> str:
    """The lower bound that set the level, beside the thresholds."""
    if result.recovery is None or result.risk == "inconclusive":
        return ""
    mu = math.floor(100 * result.recovery.mu_at_least) / 100
    medium, high = largest_mu("medium", thresholds), largest_mu("high", thresholds)
    return (
        f"The two rates lie at least {mu:g} standard deviations apart, allowing for chance. Medium "
        f"starts at {medium:.2f}, and high at {high:.2f}."
    )
