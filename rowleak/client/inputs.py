"""What a caller may pass for a table, a model and the options."""

import os
import pickle
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar

from pydantic import BaseModel, ValidationError

from rowleak.errors import InputError, ModelError, TableError, describe_invalid
from rowleak.schemas.jobs import AttackName, AuditOptions

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Schema = TypeVar("Schema", bound=BaseModel)


class Options(TypedDict, total=False):
    """The optional fields of a job request."""

    member_count: int | None
    prediction_columns: list[str] | None
    feature_columns: list[str] | None
    id_column: str | None
    group_columns: list[str]
    attacks: list[AttackName] | None
    seed: int
    time_budget_seconds: float
    model_object: str | None
    dataset_object: str | None


def build(schema: type[Schema], **fields: Any) -> Schema:
    try:
        return schema(**fields)
    except ValidationError as error:
        raise InputError(describe_invalid(error.errors()), code="invalid_request") from None


def audit_options(
    options: Options, *, label: str, member: str | None, has_model: bool, two_tables: bool
) -> AuditOptions:
    """Checked before anything is uploaded or read."""
    checked = build(AuditOptions, label_column=label, member_column=member, **options)
    checked.check_against(has_model=has_model, two_tables=two_tables)
    return checked


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def table_file(table: TableLike, draft: Path) -> Path:
    """The table as a file. A data frame is written to `draft` as Parquet."""
    if isinstance(table, str | os.PathLike):
        return _existing(table)
    if not hasattr(table, "to_parquet"):
        raise TableError(f"Give a table as a pandas data frame or a path, not {type(table)}.")
    frame = table.reset_index(drop=not all(table.index.names) or _index_repeats_column(table))
    try:
        frame.rename(columns=str).to_parquet(draft, index=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        # Arrow's first sentence quotes the cell, and its last names the column.
        raise TableError(f"The data frame cannot be saved. {error.args[-1]}") from None
    return draft


def model_file(model: Any, draft: Path) -> Path:
    """The model as a file. An estimator is pickled to `draft`, and an MLflow folder zipped."""
    if is_path(model):
        path = _existing(model)
        return Path(shutil.make_archive(str(draft), "zip", path)) if path.is_dir() else path
    try:
        draft.write_bytes(pickle.dumps(model, protocol=5))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ModelError(
            f"The model cannot be pickled: {error}. rowleak.audit() takes it as it is."
        ) from error
    return draft


def _index_repeats_column(frame: "pd.DataFrame") -> bool:
    return any(name in frame.columns for name in frame.index.names)


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser().absolute()
    if not path.exists():
        raise InputError(f"There is no file {str(source)!r}.", code="file_not_found")
    return path
