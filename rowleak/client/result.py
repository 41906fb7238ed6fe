"""A finished audit, whether a server or this process ran it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from rowleak.core.result import AttackResult, OverallVerdict, Result
from rowleak.core.thresholds import Risk
from rowleak.errors import NotFoundError

if TYPE_CHECKING:
    import pandas as pd

FIGURES = {"access", "auc", "tpr_at_1pct_fpr", "accuracy", "chance_accuracy"}
SCORE_TYPES = {
    "row": "int64",
    "row_id": "str",
    "rank": "int64",
    "score": "float64",
    "error": "float64",
    "predicted_member": "bool",
    "member": "boolean",
}


class AuditResult:
    def __init__(
        self, summary: Result, read_scores: "Callable[[str], pd.DataFrame]", job_id: str | None
    ) -> None:
        self.summary = summary
        # None for an audit that ran in this process.
        self.job_id = job_id
        self._read_scores = read_scores

    @property
    def verdict(self) -> OverallVerdict | None:
        """None when the audit was given only `member_count`."""
        return self.summary.verdict

    @property
    def risk(self) -> Risk | None:
        return self.verdict.risk if self.verdict else None

    @property
    def attacks(self) -> dict[str, AttackResult]:
        return self.summary.attacks

    @cached_property
    def scores(self) -> "pd.DataFrame":
        """The strongest attack's score for every row, likeliest member first."""
        return self.scores_of(self.summary.strongest_attack)

    def scores_of(self, attack: str) -> "pd.DataFrame":
        if attack not in self.attacks:
            reason = self.summary.skipped.get(attack, "There is no such attack.")
            raise NotFoundError(f"{attack} did not run. {reason}", code="attack_not_run")
        return self._read_scores(attack)[list(SCORE_TYPES)].astype(SCORE_TYPES)

    def figures(self) -> "pd.DataFrame":
        """The main figures, one row for each attack."""
        import pandas as pd

        rows = {name: found.model_dump(include=FIGURES) for name, found in self.attacks.items()}
        return pd.DataFrame.from_dict(rows, orient="index")

    def __repr__(self) -> str:
        return f"<AuditResult risk={self.risk} rows={self.summary.rows} {list(self.attacks)}>"

    def _repr_html_(self) -> str:
        from rowleak.api.report import render_for_notebook

        return render_for_notebook(self.summary)
