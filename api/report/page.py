"""Fill the report's template."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rowleak.api.report import wording
from rowleak.api.report.remedies import advise
from rowleak.schemas.result import Breakdown, Result

MOST_EXPOSED = 20

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["words"] = wording
TEMPLATES.filters |= {"n": "{:,}".format, "percent": wording.percent, "plain": wording.plain}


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
