"""An audit in this process, with no server."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from rowleak.client import AuditResult, inputs
from rowleak.client.inputs import TableLike
from rowleak.core.models import adapt
from rowleak.core.result import Result
from rowleak.examine import examine
from rowleak.readers.limits import Limits
from rowleak.readers.models import load_model
from rowleak.settings import load_settings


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
            originals=frames if len(frames) == len(tables) else (),
        )
        found.result["hashes"] = {role: _sha256(path) for role, path in files.items()}
    return AuditResult(Result.model_validate(found.result), found.scores.__getitem__, job_id=None)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
