"""What one audit shows of one person, in sentences that claim no more than it measured."""

from dataclasses import dataclass

from rowleak.core.result import Result
from rowleak.schemas.history import RecordAudit
from rowleak.wording import failed_checks

# When one of these fails, the table may be wrong about who trained the model.
ABOUT_MEMBERSHIP = ("sides", "trained_on_members", "control")


@dataclass(frozen=True)
class RecordFinding:
    """A look-up's answer from one audit."""

    audit: RecordAudit
    result: Result

    @property
    def sides(self) -> set[bool | None]:
        """Whether each of the person's rows trained the model. None where that is unknown."""
        return {score.member for scores in self.audit.scores.values() for score in scores}

    def measured(self, attack: str) -> bool:
        """Whether there were enough other rows to find whom this attack names at 1% mistakes."""
        return attack not in self.audit.not_measured

    @property
    def answer(self) -> str:
        """Whether they trained the model, and whether an attack named them."""
        file = self.audit.inputs.get("model")
        model = f"{file.name} v{file.version}" if file else "the model"
        if None in self.sides:
            return f"The audit was not told whether this person trained {model}."
        member = True in self.sides
        who = "By the table, this person" if self._membership_in_doubt else "This person"
        said = f"{who} {'trained' if member else 'did not train'} {model}"
        if self.audit.named_by and (member or self._membership_in_doubt):
            return f"{said}, and an attack named them."
        if self.audit.named_by:
            return f"{said}, but an attack wrongly named them."
        if any(map(self.measured, self.audit.scores)):
            return f"{said}, and no attack named them."
        return f"{said}. There were too few other rows to tell whether an attack can name them."

    @property
    def doubt(self) -> str | None:
        """Why the answer should not be relied on, if there is a reason."""
        if self._membership_in_doubt:
            return "That audit failed a check, so the table may be wrong and a leak may be hidden."
        unsure = failed_checks(self.result) or self.audit.risk == "inconclusive"
        if unsure and True in self.sides and not self.audit.named_by:
            return "That audit could have missed a leak, so they may be exposed all the same."
        return None

    @property
    def _membership_in_doubt(self) -> bool:
        borne_out = True in self.sides and self.audit.named_by
        failed = {check.name for check in failed_checks(self.result)}
        return not borne_out and not failed.isdisjoint(ABOUT_MEMBERSHIP)
