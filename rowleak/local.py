"""An audit in this process, with no server."""

import hashlib
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from rowleak.api.report import render_report
from rowleak.api.report.page import EXPOSED_ROWS, ROWS_UNASKED, Exposed
from rowleak.client import AuditResult, inputs
from rowleak.client.files import Format
from rowleak.client.inputs import TableLike
from rowleak.client.result import SCORE_TYPES
from rowleak.core import Audit
from rowleak.core.models import adapt
from rowleak.core.result import Result
from rowleak.examine import examine
from rowleak.readers.limits import Limits
from rowleak.readers.models import load_model
from rowleak.settings import load_settings
from rowleak.wording import ROLES


def audit(
    model: Any,
    train: TableLike,
    test: "TableLike | None" = None,
    *,
    label: str,
    member: str | None = None,
    **options: Any,
) -> AuditResult:
    """Find out whether `model` gives away its training rows.

    `train` holds the rows that it was trained on, and `test` rows of the same kind that it never
    saw. Or pass one table, with `member` naming the column that tells them apart. `model` is a
    fitted estimator or a path, or None with `prediction_columns`. The other options are those of a
    job request.
    """
    settings = load_settings()
    limits = Limits.of(settings)
    checked = inputs.audit_options(
        options,
        label=label,
        member=member,
        has_model=model is not None,
        two_tables=test is not None,
    )
    tables = {"dataset": train}
    if test is not None:
        tables = {"members_dataset": train, "non_members_dataset": test}
    given = {"model": model, **tables}
    facts = {ROLES[role]: _name(source) for role, source in given.items() if source is not None}
    title = next(iter(facts.values()))
    facts["Audited"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # Data frames take the same road as on a server, so that both give the same scores.
        files = {role: inputs.table_file(table, scratch / role) for role, table in tables.items()}
        table_files = list(files.values())
        frames = [inputs.flat(one) for one in tables.values() if isinstance(one, pd.DataFrame)]
        if inputs.is_path(model):
            files["model"] = inputs.model_file(model, scratch / "model")
            model = load_model(
                files["model"],
                scratch=scratch,
                limits=limits,
                object_name=checked.model_object,
                extra_types=settings.extra_model_types,
            )
        found = examine(
            None if model is None else adapt(model),
            table_files,
            checked,
            scratch=scratch,
            limits=limits,
            thresholds=settings.thresholds,
            hashes={role: _sha256(path) for role, path in files.items()},
            originals=frames if len(frames) == len(tables) else (),
        )
    return AuditResult(found.result, _Outputs(found, found.result, title, facts), job_id=None)


@dataclass(frozen=True)
class _Outputs:
    found: Audit
    result: Result
    title: str
    facts: dict[str, str]

    def write_scores(self, target: BinaryIO, attack: str, format: Format) -> None:
        scores = self.found.scores[attack][list(SCORE_TYPES)].astype(SCORE_TYPES)
        if format == "parquet":
            scores.to_parquet(target, index=False)
            return
        # The server's encoder, which keeps a spreadsheet from taking an id for a formula.
        from rowleak.api.exports import encode_scores
        from rowleak.store.scores import SCHEMA

        batches = pa.Table.from_pandas(scores, SCHEMA, preserve_index=False).to_batches()
        target.writelines(encode_scores(batches, format))

    def report(self, *, rows: bool) -> str:
        exposed: Exposed | str = ROWS_UNASKED
        if rows:
            scores = self.found.scores[self.result.strongest_attack]
            members = scores[scores["member"].astype("boolean").fillna(True)]
            top = members.head(EXPOSED_ROWS)
            tied = int((members["score"] == top["score"].iloc[-1]).sum())
            exposed = Exposed(top.rename(columns=str).to_dict("records"), tied)
        return render_report(
            result=self.result,
            charts=self.found.charts,
            title=self.title,
            facts=self.facts,
            exposed=exposed,
        )


def _name(source: Any) -> str:
    return Path(source).name if inputs.is_path(source) else type(source).__name__


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
