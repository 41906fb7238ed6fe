"""Fill the report's template."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rowleak import wording
from rowleak.api.report.remedies import advise
from rowleak.core.registry import ATTACKS
from rowleak.core.result import Breakdown, Result

MOST_EXPOSED = 20


def templates(*folders: Path) -> Environment:
    """The report's templates, and those in `folders`, which may include them."""
    found = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals |= {"wording": wording, "ATTACKS": ATTACKS}
    found.filters |= {"n": "{:,}".format, "figure": wording.figure}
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
    exposed: Sequence[Mapping[str, Any]] | None,
) -> str:
    """`exposed` is the top few scores of the strongest attack, or None to withhold them.

    The page has inline styles and no scripts, and loads nothing.
    """
    # Importing matplotlib takes longer than the rest of the API's start-up.
    from rowleak.api.report.charts import draw_charts

    breakdowns = _breakdowns(result)
    return TEMPLATES.get_template("report.html").render(
        result=result,
        title=title,
        facts=facts,
        exposed=None if exposed is None else exposed[:MOST_EXPOSED],
        errors=charts.get("errors"),
        breakdowns=breakdowns,
        pictures=draw_charts(result, charts, [breakdown for _, breakdown in breakdowns]),
        advice=advise(result.model.get("type", "")),
    )


def _breakdowns(result: Result) -> list[tuple[str, Breakdown]]:
    by_class = [("class", result.by_class)] if result.by_class else []
    return [pair for pair in [*by_class, *result.by_group.items()] if pair[1].groups]
