"""Risk over time, as pictures. They hold no text of any user's."""

from collections.abc import Sequence
from datetime import UTC, timedelta
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rowleak.api.report.svg import INK, MUTED, render
from rowleak.api.web.words import METRICS
from rowleak.core.thresholds import CHANCE, SEVERITY
from rowleak.schemas.history import RiskPoint
from rowleak.wording import RISKS

# As in the report's style sheet.
TONES = {"high": "#b3261e", "medium": "#a34d00", "low": "#756000", "none_found": "#1d5c94"}
# "Inconclusive" is no level of risk, so it has a row apart and no line leads to it.
HEIGHTS = {"inconclusive": -1.4, **SEVERITY}
# For ticks a year, a month, a day, an hour, a minute and a second apart.
DATES = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", *["%Y-%m-%d, UTC"] * 3],
}
# What a picture inside a page inherits, a picture of its own must state.
OPENING = (
    '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
    'stroke-linejoin="round" '
)
FONT = '<style>text { font-family: "Segoe UI", Roboto, Arial, sans-serif !important }</style></svg>'


def draw(chart: str, points: Sequence[RiskPoint]) -> str:
    """`chart` is "risk" or a metric. Every point has a verdict."""
    if chart == "risk":
        picture = render(partial(_levels, points), "Risk", size=(3.4, 2.5), left=0.95)
    else:
        picture = render(partial(_figures, chart, points), METRICS[chart], size=(3.4, 2.5))
    return str(picture).replace("<svg ", OPENING, 1).replace("</svg>", FONT)


def _levels(points: Sequence[RiskPoint], axes: Axes) -> None:
    times = _time_axis(points, axes)
    risks = [str(point.risk) for point in points]
    axes.plot(times, [SEVERITY.get(risk, np.nan) for risk in risks], color=MUTED, linewidth=0.8)
    tones = [TONES.get(risk, MUTED) for risk in risks]
    axes.scatter(times, [HEIGHTS[risk] for risk in risks], s=24, c=tones, zorder=3)
    axes.set_yticks(list(HEIGHTS.values()), [RISKS[risk] for risk in HEIGHTS])
    axes.set_ylim(-1.9, 3.3)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")


def _figures(metric: str, points: Sequence[RiskPoint], axes: Axes) -> None:
    times = _time_axis(points, axes)
    values = np.array([getattr(point, metric) for point in points], dtype=float)
    lower, upper = np.array([point.intervals.get(metric, (np.nan, np.nan)) for point in points]).T
    axes.vlines(times, lower, upper, color=MUTED, linewidth=1.2)
    axes.plot(times, values, "o-", color=INK, linewidth=0.8, markersize=4)
    axes.axhline(CHANCE[metric], color=MUTED, linewidth=0.7, linestyle="--", label="chance")
    # A fixed scale, so that noise around chance does not look like a trend.
    axes.set_ylim(np.nanmin([0.45, *(lower - 0.01)]) if metric == "auc" else -0.02, 1.02)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if metric != "auc":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y")


def _time_axis(points: Sequence[RiskPoint], axes: Axes) -> np.ndarray:
    times = np.array([date2num(point.created_at) for point in points])  # type: ignore[no-untyped-call]
    margin = max(np.ptp(times) * 0.06, timedelta(minutes=5) / timedelta(days=1))
    axes.set_xlim(times.min() - margin, times.max() + margin)
    # Round hours put a date at midnight, but round days crowd together where a month ends.
    within_days = bool(np.ptp(times) < 2)
    locator = AutoDateLocator(UTC, minticks=2, maxticks=5, interval_multiples=within_days)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC, **DATES))  # type: ignore[no-untyped-call]
    return times
