"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rowleak.core.options import AuditOptions
from rowleak.wording import rename_fields

Command = TypeVar("Command", bound=Callable[..., Any])

FLAGS = {name: f"--{name.replace('_', '-')}" for name in AuditOptions.model_fields} | {
    "label_column": "--label",
    "member_column": "--member",
    "prediction_columns": "--predictions",
    "feature_columns": "--feature",
    "id_column": "--id",
    "person_column": "--person",
    "group_columns": "--group",
    "attacks": "--attack",
    "time_budget_seconds": "--time-budget",
    "members_object": "--train-object",
    "non_members_object": "--test-object",
}

READABLE = click.Path(exists=True, path_type=Path)
WRITABLE = click.Path(dir_okay=False, writable=True, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
name_rows = click.option(
    "--name-rows", is_flag=True, help="Let the report list the most exposed training rows."
)


def combine(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator, in the order of the help."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _from_field(name: str, schema: dict[str, Any]) -> Callable[[Command], Command]:
    """An option for a field of a request, with the type and the help of its JSON schema."""
    value = schema.get("anyOf", [schema])[0]
    item = value.get("items", value)
    choice = click.Choice(item["enum"]) if "enum" in item else None
    return click.option(
        FLAGS[name],
        name,
        type=choice or {"integer": int, "number": float}.get(item["type"], str),
        metavar="COLUMN" if "_column" in name else None,
        multiple="items" in value,
        help=in_flags(schema["description"].replace("`", "")) + " Repeat." * ("items" in value),
    )


def in_flags(text: str) -> str:
    """A message, with each field that it names replaced by the option that sets it."""
    return rename_fields(text, FLAGS)


def audit_options(command: Command) -> Command:
    """Add an option for each field of an audit, which is passed under that field's name."""
    fields = AuditOptions.model_json_schema()["properties"]
    return combine(*(_from_field(*field) for field in fields.items()))(command)


def chosen(values: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in values.items() if value not in (None, ())}
