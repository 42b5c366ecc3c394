"""A figure as an image in a page. Names in a script that matplotlib's font lacks are left for the browser to write."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from fitline.show.lettering import needs_other_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# With a palette, a picture takes a third of the bytes.
PALETTE = 255
# A crowded picture is drawn coarser until it is this small. Sixteen panels then take 1.6 MB in base 64.
BYTES_PER_SQUARE_INCH = 5400
RESOLUTIONS = (170, 130, 100, 72)
POINTS_PER_INCH = 72
ANCHORS = {"left": "start", "center": "middle", "right": "end"}


class Words(NamedTuple):
    """One line, placed in points from the top left."""

    text: str
    x: float
    y: float
    size: float
    angle: float
    anchor: str


class Image(NamedTuple):
    png: str  # in base 64
    description: str
    size: list[float]  # in points
    words: list[Words]


def image_of(ax: Axes, description: str) -> Image:
    import PIL.Image
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure = ax.get_figure(root=True)
    assert figure is not None
    texts = [
        ax.title,
        ax.xaxis.label,
        ax.yaxis.label,
        *ax.texts,
        *ax.get_xticklabels(),
        *ax.get_yticklabels(),
    ]
    texts += legend.get_texts() if (legend := ax.get_legend()) else []
    foreign = [text for text in texts if needs_other_font(text.get_text())]
    for text in foreign:
        text.set_alpha(0)
    inches = figure.get_size_inches()
    for dpi in RESOLUTIONS:
        figure.set_dpi(dpi)
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
        png = io.BytesIO()
        PIL.Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(PALETTE).save(png, "png")
        if png.tell() <= BYTES_PER_SQUARE_INCH * inches.prod():
            break
    points = (inches * POINTS_PER_INCH).round(1).tolist()
    words = [line for text in foreign for line in _lines(text, POINTS_PER_INCH / dpi, points[1])]
    return Image(base64.b64encode(png.getvalue()).decode(), description, points, words)


def _lines(text: Text, scale: float, height: float) -> Iterator[Words]:
    left, bottom, right, top = (float(edge) * scale for edge in text.get_window_extent().extents)
    lines, angle, anchor = (
        text.get_text().split("\n"),
        text.get_rotation(),
        ANCHORS[text.get_horizontalalignment()],
    )
    size, x = float(text.get_fontsize()), {"start": left, "middle": (left + right) / 2, "end": right}[anchor]
    for place, line in enumerate(lines):
        y = top - (top - bottom) * (place + 0.5) / len(lines)
        if angle == 45:  # a slanted tick ends at its box's corner
            x, y = right - size / 2, top - size / 2
        yield Words(line, round(x, 1), round(height - y, 1), round(size, 1), angle, anchor)
