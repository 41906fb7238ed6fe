"""The `attacks` and `whole_file` checks: did every attack run, and was the whole file read?"""

from collections.abc import Iterator, Sequence

from rowleak.core.attacks.running import Attempts
from rowleak.core.checks import conclude
from rowleak.core.checks.lacking_weights import LACKS_WEIGHTS
from rowleak.core.result import Check, FilePart
from rowleak.core.runtime.arrays import Bools

MOST_PARTS_NAMED = 3
NO_FILE = Check(
    name="whole_file",
    passed=False,
    detail="No file was judged. Give the model's file for a verdict on publishing it.",
)


def check_attacks(attempts: Attempts, names: Sequence[str]) -> Check:
    """The `attacks` check, over the attacks in `names`. It fails if one was missed or cut short."""

    def faults() -> Iterator[str]:
        for name in names:
            if name in attempts.missing:
                yield f"The {name} attack did not run. {attempts.skipped[name]}"
            elif name in attempts.findings:
                yield from (
                    f"The {name} attack was weakened. {gap}" for gap in attempts.findings[name].gaps
                )

    return conclude("attacks", [" ".join(faults())], otherwise="Every attack that applies ran.")


def check_copies_weights(attempts: Attempts, member: Bools) -> Check | None:
    """A failed `attacks` check, if an attack's copies show that the model had sample weights."""
    tests = (test for found in attempts.findings.values() for test in found.tests_of_weights)
    lacking = any(test(member) for test in tests)
    return Check(name="attacks", passed=False, detail=LACKS_WEIGHTS) if lacking else None


def check_whole_file(parts: Sequence[FilePart]) -> Check:
    """The `whole_file` check. It fails on any unread part that may hold training data."""
    unread = [part for part in parts if not part.accounted_for]
    named = [f"{part.name} ({part.type}): {part.reason}" for part in unread[:MOST_PARTS_NAMED]]
    more = [f"There are {len(unread) - len(named)} more."] * (len(unread) > len(named))
    fault = (
        f"Some of the file was not read. {' '.join(named + more)} Serve the model without "
        "publishing it, take those parts out, or repair it."
    )
    return conclude(
        "whole_file",
        [fault if unread else None],
        otherwise="Every fitted part of the file was read, or keeps nothing of the rows.",
    )
