"""What the worker and the child say to each other, and the files that they say it through."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel

from rowleak.core.options import AuditOptions
from rowleak.core.registry import AttackName
from rowleak.core.result import Result
from rowleak.readers.limits import Limits
from rowleak.schemas.artifacts import Columns
from rowleak.schemas.base import Failure

Message = TypeVar("Message", bound=BaseModel)


class Order(BaseModel):
    """With no `options`, the child only lists the table's columns."""

    tables: list[Path]
    options: AuditOptions | None = None
    model: Path | None = None
    limits: Limits
    max_memory_bytes: int
    extra_model_types: tuple[str, ...]
    thresholds: dict[str, float]


class Progress(BaseModel):
    stage: str
    done: float


class Share(BaseModel):
    """How many cores the child may use now."""

    cores: int


class Answer(BaseModel):
    result: Result | None = None
    charts: dict[str, Any] = {}
    scored: list[AttackName] = []
    columns: Columns | None = None
    failure: Failure | None = None
    # Where something broke, for the worker's log. It never holds a cell's value.
    faults: list[Any] = []


@dataclass(frozen=True)
class Exchange:
    folder: Path

    def post(self, message: BaseModel) -> None:
        """Replace the last message of this type, in one step."""
        draft = self.folder / f"{type(message).__name__}.draft"
        draft.write_text(message.model_dump_json(), encoding="utf-8")
        draft.replace(self._path(type(message)))

    def peek(self, kind: type[Message]) -> Message | None:
        try:
            return kind.model_validate_json(self._path(kind).read_bytes())
        except FileNotFoundError:
            return None

    def withdraw(self, kind: type[BaseModel]) -> None:
        self._path(kind).unlink()

    def write_table(self, name: str, table: pa.Table) -> None:
        draft = self.folder / f"{name}.draft"
        with pa.ipc.new_file(str(draft), table.schema) as writer:
            writer.write_table(table)
        draft.replace(self.folder / f"{name}.arrow")

    def take_table(self, name: str) -> pa.Table | None:
        """Read a table once. It is checked, since the other side may have been subverted."""
        path = self.folder / f"{name}.arrow"
        if not path.exists():
            return None
        with pa.OSFile(str(path)) as source:
            table = pa.ipc.open_file(source).read_all()
        table.validate(full=True)
        path.unlink()
        return table

    def _path(self, kind: type[BaseModel]) -> Path:
        return self.folder / f"{kind.__name__}.json"
