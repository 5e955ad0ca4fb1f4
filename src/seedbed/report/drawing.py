"""Figures in the reports' style. Neither pyplot nor matplotlib's settings are touched."""

import io
import re
import warnings
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from seedbed.core.wording import shortened

INK, MUTED, RULE, ACCENT = "#1f2933", "#66727f", "#d9dee3", "#2f6db5"
#: For values on either side of a usual one.
DIVERGING = LinearSegmentedColormap.from_list(
    "seedbed", ["#2560a8", "#9cc0e2", "#f7f7f5", "#f2b48f", "#bf4326"]
)
_PALETTE = (
    *("#2f6db5", "#e8862d", "#2e9e6b", "#d1495b", "#8461b8", "#23a6b8"),
    *("#c9a227", "#d970b0", "#8c6446", "#6b7c8c", "#93b83a", "#233d73"),
)


def colours(count: int) -> list[str]:
    """A colour for each group. They repeat after a dozen, which is all that the eye tells apart."""
    return [_PALETTE[group % len(_PALETTE)] for group in range(count)]


def plain(text: Any, length: int = 32) -> str:
    """A user's text as a label: matplotlib would read a pair of $ as a formula."""
    return shortened(text, length).replace("$", r"\$")


def new_figure(width: float = 5.2, height: float = 3.4) -> tuple[Figure, Any]:
    """A figure of that many inches, and its axes."""
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.tick_params(color=RULE, labelcolor=MUTED, labelsize=9)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=MUTED, size=9.5)
    axes.set_axisbelow(True)
    return figure, axes


def inline_svg(figure: Figure) -> Markup:
    """The figure as an element of a page. Text stays text, so the browser's fonts cover it."""
    text = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "seedbed"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(text, format="svg", metadata=blank, dpi=160)
    svg = text.getvalue()
    # Figures number their groups alike, and one page must not repeat an id.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))
