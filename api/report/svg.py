"""Turn a drawing into SVG that can stand inside the page."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, RULE = "#1b2430", "#5a6573", "#dde2e8"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    # Users' names may hold dollar signs.
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 8.5,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
}
# matplotlib's settings and font cache belong to the whole process.
DRAWING = threading.Lock()


def to_svg(
    draw: Callable[[Axes], None],
    description: str,
    *,
    size: tuple[float, float] = (3.7, 2.7),
    left: float = 0.64,
) -> Markup:
    """What `draw` puts on a pair of axes, with its legend, as one SVG element.

    Sizes are in inches. Margins are fixed, since fitting them means drawing everything twice.
    """
    width, height = size
    text = io.StringIO()
    with (
        DRAWING,
        matplotlib.rc_context(STYLE | {"svg.hashsalt": description}),
        warnings.catch_warnings(),
    ):
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(figsize=size)
        figure.subplots_adjust(left / width, 0.45 / height, 1 - 0.22 / width, 1 - 0.4 / height)
        axes = figure.add_subplot()
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1.02),
                ncols=7 if width > 5 else 2,
                borderpad=0,
                borderaxespad=0,
                labelspacing=0.2,
            )
        figure.savefig(text, format="svg", transparent=True)
    # Drop the XML preamble, and what would clash between pictures: group ids and a global style.
    body = text.getvalue().partition("</defs>")[2]
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return opening.format(width * 72, height * 72, description) + Markup(body)
