"""Tells from a finding whether its attack did less than it would have done in more time."""

from rowleak.core.attacks.interface import Finding

# More copies of a network than this add little.
ENOUGH_COPIES = 8


def was_cut(finding: Finding) -> bool:
    """Whether the attack says so, or left out sums, coefficients, references or copies."""
    record = finding.parameters
    references = record.get("references", 0) + record.get("references_failed", 0)
    return (
        any(one.get("cut_to_fit") for one in record.get("models", [record]))
        or any(finding.unread_by_part.values())
        or record.get("equations", 0) < record.get("coefficients", 0)
        or references < record.get("references_wanted", 0)
        or record.get("copies", ENOUGH_COPIES) < ENOUGH_COPIES
    )
