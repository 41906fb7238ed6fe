"""Fill the report's template."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rowleak import wording
from rowleak.api.report import questions
from rowleak.api.report.remedies import advise
from rowleak.core.registry import ATTACKS
from rowleak.core.result import Breakdown, Result

if TYPE_CHECKING:
    import pyarrow as pa

    from rowleak.schemas.decisions import DecisionRead

EXPOSED_ROWS = 10
MOST_PARTS = 40
ROWS_UNASKED = "Left out, since they name people. The report lists them only on request."
ROWS_OF_TWIN = "None are listed: a twin's scores say nothing about the real model's rows."


@dataclass(frozen=True)
class Exposed:
    """The training rows that the strongest attack ranks highest."""

    rows: Sequence[Mapping[str, Any]]
    # How many training rows in all have the score of the last one.
    tied: int


def most_exposed(batches: Iterable["pa.RecordBatch"]) -> Exposed:
    """Pick them from scores in rank order, reading only as far as the end of the last one's tie."""
    members = (row for batch in batches for row in batch.to_pylist() if row["member"] is not False)
    top = list(islice(members, EXPOSED_ROWS))
    tied = takewhile(lambda row: row["score"] >= top[-1]["score"], chain(top, members))
    return Exposed(top, sum(row["score"] == top[-1]["score"] for row in tied))


def templates(*folders: Path) -> Environment:
    """The report's templates, and those in `folders`, which may include them.

    The filter `reworded` is where a site gives a message's request fields names of its own.
    """
    found = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals |= {"wording": wording, "ATTACKS": ATTACKS, "MOST_PARTS": MOST_PARTS}
    found.globals |= {"questions": questions}
    found.filters |= {"n": "{:,}".format, "figure": wording.figure, "reworded": str}
    found.filters |= {"percent": wording.percent, "plain": wording.plain}
    return found


TEMPLATES = templates()


def render_for_notebook(result: Result) -> str:
    """The verdict and the attacks' figures, as a piece of HTML."""
    return TEMPLATES.get_template("notebook.html").render(result=result)


def render_report(
    *,
    result: Result,
    charts: dict[str, Any],
    title: str,
    facts: Mapping[str, str],
    exposed: Exposed | str = ROWS_UNASKED,
    decisions: Sequence["DecisionRead"] | None = None,
) -> str:
    """The report. `exposed` is the rows to name, or the reason why none are.

    `decisions` is None where none can be recorded, as within one process. The page has inline
    styles and no scripts, and loads nothing.
    """
    # Importing matplotlib takes longer than the rest of the API's start-up.
    from rowleak.api.report.charts import LONGEST_NAME, draw_charts

    breakdowns = _breakdowns(result)
    return TEMPLATES.get_template("report.html").render(
        result=result,
        title=title,
        facts=facts,
        decisions=decisions,
        exposed=ROWS_OF_TWIN if result.basis == "twin" else exposed,
        errors=charts.get("errors"),
        breakdowns=breakdowns,
        LONGEST_NAME=LONGEST_NAME,
        pictures=draw_charts(result, charts, [breakdown for _, breakdown in breakdowns]),
        advice=advise(result.model.get("type", ""), result.model.get("task", "classification")),
    )


def _breakdowns(result: Result) -> list[tuple[str, Breakdown]]:
    by_class = [("class", result.by_class)] if result.by_class else []
    return [pair for pair in [*by_class, *result.by_group.items()] if pair[1].groups]
