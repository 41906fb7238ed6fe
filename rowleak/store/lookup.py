"""Finding one resource by its id, or a page of them.

Pydantic builds a class for each `Page[...]` that is evaluated, which slows every command's start.
So the modules that return pages leave their annotations unevaluated.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, TypeVar

from sqlalchemy import ColumnElement, FunctionElement, Select, literal, select, tuple_
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session

from rowleak.errors import InputError, NotFoundError
from rowleak.schemas.base import Page, PageQuery
from rowleak.store.rows import Resource, UtcDateTime

Row = TypeVar("Row", bound=Resource)
Item = TypeVar("Item")

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
LARGEST_NUMBER = 2**31 - 1


class _Hint(FunctionElement[Any]):
    """An expression as it is, but with advice for SQLite's planner.

    That has no statistics, so of two indexes it may take the one that matches most of the table.
    """

    inherit_cache = True
    for_sqlite: ClassVar[str]


class Unindexed(_Hint):
    """A column whose own index is not to be used."""

    inherit_cache = True
    for_sqlite = "+{}"


class Rare(_Hint):
    """A condition whose index is worth using, even if the rows must then be sorted."""

    inherit_cache = True
    for_sqlite = "likelihood({}, 0.000001)"


@compiles(_Hint)
def _compile_hint(hint: _Hint, compiler: Any, **options: Any) -> str:
    template = hint.for_sqlite if compiler.dialect.name == "sqlite" else "{}"
    return template.format(compiler.process(hint.clauses, **options))


def get(
    session: Session, table: type[Row], id: str, *among: ColumnElement[bool], noun: str = ""
) -> Row:
    """The row with this public id, or a NotFoundError that calls it `noun` or by its class."""
    row = session.scalar(select(table).where(table.id == id, *among))
    if row is None:
        raise NotFoundError(f"There is no {noun or table.__name__.lower()} with the id {id!r}.")
    return row


def newest_first(
    session: Session,
    table: type[Row],
    statement: Select[Row],
    query: PageQuery,
    convert: Callable[[Row], Item],
) -> Page[Item]:
    """A keyset page: rows that are added or removed meanwhile shift nothing."""
    if query.cursor is not None:
        microseconds, number = parse_cursor(query.cursor, bounds=(2**57, LARGEST_NUMBER))
        position = literal(EPOCH + microseconds * MICROSECOND, UtcDateTime), literal(number)
        statement = statement.where(tuple_(table.created_at, table.number) < tuple_(*position))
    ordered = statement.order_by(table.created_at.desc(), table.number.desc())
    rows = session.scalars(ordered.limit(query.limit + 1)).all()
    cursor = None
    if len(rows) > query.limit:
        last = rows[query.limit - 1]
        cursor = f"{(last.created_at - EPOCH) // MICROSECOND}-{last.number}"
    return Page(items=[convert(row) for row in rows[: query.limit]], next_cursor=cursor)


def parse_cursor(cursor: str, *, bounds: tuple[int, ...]) -> list[int]:
    """The numbers in a cursor, each at most its bound."""
    parts = cursor.split("-")
    if len(parts) != len(bounds) or not all(
        part.isdecimal() and int(part) <= bound for part, bound in zip(parts, bounds, strict=True)
    ):
        raise InputError("The cursor is not one that this list gave out.", code="invalid_cursor")
    return [int(part) for part in parts]
