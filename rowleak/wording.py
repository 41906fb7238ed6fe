"""A result in words, the same in the terminal, on a page, in the report and in a notebook."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rowleak.core.result import Result

ROLES = {
    "model": "Model",
    "dataset": "Table",
    "members_dataset": "Training rows",
    "non_members_dataset": "Other rows",
}
RISKS = {
    "high": "High risk",
    "medium": "Medium risk",
    "low": "Low risk",
    "none_found": "No leak found",
    "inconclusive": "Inconclusive",
}
DECISIONS = {"query": "Serving the model", "file": "Publishing its file"}
HEADLINES = {
    "high": "Its {} can show who was in its training data.",
    "medium": "Its {} can show some of who was in its training data.",
    "low": "Its {} can hint at who was in its training data.",
    "none_found": "The attacks we tried found no leak in its {}.",
    "inconclusive": "This audit cannot say what can be learnt from its {}.",
}
SOURCES = {"query": "answers", "file": "file"}
GUESSES = {
    "label": "from the label alone",
    "columns": "from the values of single columns",
    "combinations": "from combinations of values",
    "error": "from how hard each row is for a simple model that never saw it",
}
LONGEST_VALUE = 400
# A user's own text is quoted, and is matched only so that it is passed over.
FIELD_OR_QUOTED = re.compile(r"(?<!\w)'[^']*'|\"[^\"]*\"|\b[a-z]+(?:_[a-z]+)+\b")


@dataclass(frozen=True)
class Card:
    """The verdict on one decision."""

    title: str
    risk: str | None
    level: str
    headline: str
    summary: str


def cards(result: Result) -> list[Card]:
    """One card for serving and one for publishing, or a single one where there is no verdict."""
    if result.verdict is None:
        return [
            Card(
                "Serving the model, or publishing its file",
                None,
                "No verdict",
                "This audit knew how many rows trained the model, but not which.",
                f"It ranks the rows and names the top {result.members:,}, as an attacker would, "
                "but cannot check that guess.",
            )
        ]
    return [
        Card(
            DECISIONS[access],
            verdict.risk,
            RISKS[verdict.risk],
            HEADLINES[verdict.risk].format(SOURCES[access]),
            verdict.summary,
        )
        for access, verdict in result.verdict.by_access.items()
    ]


def rename_fields(message: str, names: Mapping[str, str]) -> str:
    """A message with each request field under the name that a form or a command gives it."""
    return FIELD_OR_QUOTED.sub(lambda found: names.get(found[0], found[0]), message)


def figure(value: float, metric: str) -> str:
    """An AUC to three places, and any other figure as a percentage."""
    return f"{value:.3f}" if metric == "auc" else percent(value)


def percent(rate: float) -> str:
    """A rate to one place."""
    # Rounding must not turn "some" into "none", or "most" into "all".
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def plain(value: object) -> str:
    """A recorded JSON value as a short line of text."""
    if isinstance(value, Mapping):
        parts = (
            f"{key} ({plain(item)})"
            if isinstance(item, Mapping | list)
            else f"{key}: {plain(item)}"
            for key, item in value.items()
            if item not in (None, [], {})
        )
        text = ", ".join(parts)
    elif isinstance(value, list):
        text = ", ".join(map(plain, value))
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    else:
        text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"
