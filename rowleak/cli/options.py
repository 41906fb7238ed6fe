"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from rowleak.schemas.jobs import AttackName

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def combine(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _column(flag: str, field: str, help: str, **arguments: Any) -> Callable[[Command], Command]:
    return click.option(flag, field, metavar="COLUMN", help=help, **arguments)


def audit_options(*, label_required: bool = True) -> Callable[[Command], Command]:
    """Each is passed under the name of its field in a job request."""
    return combine(
        _column("--label", "label_column", "What the model predicts.", required=label_required),
        _column("--member", "member_column", "Marks the rows that trained the model."),
        click.option("--member-count", type=int, help="How many did, if it is not known which."),
        _column(
            "--predictions",
            "prediction_columns",
            "The model's output, in place of a model. Repeat for each class.",
            multiple=True,
        ),
        _column("--feature", "feature_columns", "An input of the model. Repeat.", multiple=True),
        _column("--id", "id_column", "Identifies a row in the scores."),
        _column("--group", "group_columns", "Also give results by this. Repeat.", multiple=True),
        click.option(
            "--attack",
            "attacks",
            type=click.Choice(get_args(AttackName)),
            multiple=True,
            help="Run only this. Repeat. By default, all that apply.",
        ),
        click.option("--seed", type=int),
        click.option("--time-budget", "time_budget_seconds", type=float, metavar="SECONDS"),
        click.option("--model-object", metavar="NAME", help="Picks one of several in the file."),
        click.option("--dataset-object", metavar="NAME", help="A sheet or an R data frame."),
    )


def chosen(values: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in values.items() if value not in (None, ())}
