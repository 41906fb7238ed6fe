"""Clearing a deleted table's cells from what its jobs said about it.

Figures, verdicts and the names of the model's classes stay. Errors and notes that were stored by
version 0.1 can quote any cell, and its groups can be people.
"""

import re
from functools import partial
from typing import Any

from rowleak.store.rows import Json
from rowleak.store.tables import Job

ERASED_ERROR = "The message was erased with the job's table, since it could have quoted it."
# Text as `repr` writes it. A long one may have been cut short of its closing quote.
QUOTED = re.compile(r"""(?<!\w)(['"]).*?(?:\1(?!\w)|$)""", re.DOTALL)
PROSE_FIELDS = ("summary", "notes", "skipped", "detail", "finding", "gaps")
# Their keys are the user's column names, which may be spelt like any field.
BY_COLUMN = ("secrets", "by_group", "unused_columns")


def redact(job: Job) -> None:
    """Rewrite the job's error or result without the cells."""
    if job.error is not None:
        job.error = {"code": job.error["code"], "message": ERASED_ERROR}
    if job.stored_result is not None:
        job.stored_result.result = _Redactor(job.request).rewrite(job.stored_result.result)


class _Redactor:
    """Walks a result as JSON, so that it also reaches results that hold other results."""

    def __init__(self, request: Json) -> None:
        given = [value for field, value in request.items() if "_column" in field]
        columns = [name for one in given for name in (one if isinstance(one, list) else [one])]
        self._quoted_columns = set(map(repr, columns))
        self._numbers: dict[str, dict[str, int]] = {
            column: {} for column in request.get("group_columns", ())
        }

    def rewrite(self, value: Any, *, prose: bool = False) -> Any:
        """A copy with its groups numbered, and with nothing quoted in its prose but columns."""
        if isinstance(value, str) and prose:
            return QUOTED.sub(self._blank, self._with_groups_numbered(value))
        if isinstance(value, list):
            return [self.rewrite(item, prose=prose) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            field: {column: self.rewrite(one) for column, one in item.items()}
            if field in BY_COLUMN and isinstance(item, dict)
            else self.rewrite(item, prose=prose or field in PROSE_FIELDS)
            for field, item in self._without_group_names(value).items()
        }

    def _without_group_names(self, record: Json) -> Json:
        record = dict(record)
        if record.get("by_group"):
            record["by_group"] = {
                column: breakdown | {"groups": [self._numbered(column, one) for one in groups]}
                for column, breakdown in record["by_group"].items()
                for groups in [breakdown["groups"]]
            }
        group = record.get("group")
        if "summary" in record and group and group["column"] in self._numbers:
            record["group"] = self._numbered(group["column"], group)
        return record

    def _with_groups_numbered(self, text: str) -> str:
        """A summary can name a group even where another assessment decided its verdict."""
        for column in self._numbers:
            named = rf"(?<=rows where {re.escape(column)} is ).*?(?=, the \w+ attack )"
            text = re.sub(named, partial(self._number_for, column), text, flags=re.DOTALL)
        return text

    def _number_for(self, column: str, name: re.Match[str]) -> str:
        return str(self._numbered(column, {"name": name[0]})["name"])

    def _numbered(self, column: str, group: Json) -> Json:
        numbers = self._numbers.setdefault(column, {})
        return group | {"name": f"group {numbers.setdefault(group['name'], len(numbers) + 1)}"}

    def _blank(self, quoted: re.Match[str]) -> str:
        return quoted[0] if quoted[0] in self._quoted_columns else "(erased)"
