"""Making and saving matplotlib figures, and the look that all the plots share."""

from __future__ import annotations

import io
import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import FitlineError
from fitline.output import whole_file
from fitline.show.lettering import families_for, in_place
from fitline.show.text import printable, width_of

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.text import Text
    from numpy.typing import NDArray

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY = "#222222", "#666666"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, "#999933")
MARKERS = "os^DvPX*"

FORMATS = (".png", ".svg", ".pdf")
DPI = 150
ALONE, PANEL = (7.2, 5.0), (4.2, 3.3)  # inches
LETTERS_PER_INCH = 13  # of small text, with some to spare
OWN = "fitline"  # marks a figure that makes room for a legend under its axes

_headless: ContextVar[bool] = ContextVar("headless", default=False)


@contextmanager
def headless() -> Iterator[None]:
    """Plots made within are plain figures, which need neither pyplot nor a display."""
    token = _headless.set(True)
    try:
        yield
    finally:
        _headless.reset(token)


def new_axes(count: int, columns: int = 1, size: tuple[float, float] | None = None) -> NDArray[Any]:
    """A flat array of axes in a new figure; `size` is that of each."""
    rows, (width, height) = -(-count // columns), size or (ALONE if count == 1 else PANEL)
    if _headless.get():
        from matplotlib.figure import Figure

        figure = Figure((width * columns, height * rows), layout="constrained")
    else:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    figure.set_gid(OWN)
    axes = np.array([figure.add_subplot(rows, columns, place + 1) for place in range(count)], object)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize="small")
    return axes


def axes_for(given: Any, count: int, columns: int = 1) -> NDArray[Any]:
    """The user's axes as a flat array, or new ones."""
    if given is None:
        return new_axes(count, columns)
    from matplotlib.axes import Axes

    axes = np.ravel(np.array(given, object))
    if not all(isinstance(ax, Axes) for ax in axes):
        raise FitlineError(
            f"A plot is drawn on matplotlib axes, not a {type(given).__name__}. Pass rows as data=."
        )
    if len(axes) < count:
        raise FitlineError(f"This plot has {count} panels, so it needs {count} axes, not {len(axes)}.")
    return axes[:count]


def short(text: str, most: int = 60) -> str:
    text = printable(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def write(text: Text, words: str) -> None:
    """Names are the user's text, so a dollar sign in one does not start mathematics."""
    text.set(text=in_place(words), parse_math=False, fontfamily=families_for(words))


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    write(ax.xaxis.label, short(x))
    write(ax.yaxis.label, short(y, 45))
    if title:
        write(ax.set_title("", fontsize="medium"), title)


def name_ticks(axis: Any, places: Any, names: Sequence[str], **style: Any) -> None:
    families = families_for("".join(names))
    axis.set_ticks(places, list(map(in_place, names)), parse_math=False, fontfamily=families, **style)


def show_levels(ax: Axes, levels: Sequence[object]) -> None:
    """Name the places 0, 1, 2 and so on, or as many of them as there is room for."""
    room = letters_across(ax)
    step = -(-len(levels) // max(room // 3, 1))
    names = [short(str(level), 16) for level in levels[::step]]
    is_crowded = len(names) * (max(map(width_of, names)) + 1) > room
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    name_ticks(ax.xaxis, np.arange(0, len(levels), step), names, **slant)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def letters_across(ax: Axes) -> int:
    return int(ax.bbox.width / ax.figure.dpi * LETTERS_PER_INCH * 1.1)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], columns: int = 3) -> None:
    """Under the axes, where it hides no point. On a caller's axes, whose surroundings are taken, it goes inside."""
    from matplotlib.transforms import ScaledTranslation

    room, names = letters_across(ax), [short(words) for _, words in entries]
    place: dict[str, Any]
    if ax.figure.get_gid() == OWN:
        depth = (ax.bbox.y0 - ax.xaxis.get_tightbbox().y0) / ax.figure.dpi  # type: ignore[union-attr]
        below = ax.transAxes + ScaledTranslation(0, -depth - 0.02, ax.figure.dpi_scale_trans)
        columns = max(min(columns, (room + 12) // (max(map(width_of, names)) + 6)), 1)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below, "frameon": False}
        place |= {"ncols": columns, "fontsize": "small", "columnspacing": 1.2}
    else:
        names = [textwrap.fill(name, max(room - 2, 12)) for name in names]
        place = {"loc": "best", "fontsize": "x-small", "framealpha": 0.7, "labelspacing": 0.3}
    box = ax.legend([artist for artist, _ in entries], ["-"] * len(entries), handlelength=1.6, **place)
    for text, name in zip(box.get_texts(), names, strict=True):
        write(text, name)


def show_logarithms(ax: Axes, least_positive: float, has_zero: bool) -> None:
    """A log scale across. A dose of 0 gets a place of its own at the left."""
    from matplotlib import ticker

    if has_zero:
        start = 10 ** np.floor(np.log10(least_positive))
        ax.set_xscale("symlog", linthresh=start, linscale=0.4)
        ax.set_xlim(-start / 3, ax.dataLim.x1 * 1.4)
    else:
        ax.set_xscale("log")
        if ax.dataLim.x1 < 200 * least_positive:
            ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def show_dates(axis: Any) -> None:
    """Mark an axis in days since 1970-01-01, which is also matplotlib's own count, with dates."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def check_format(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise FitlineError(
            f"Cannot write a plot to {os.fspath(path)!r}: the name must end in .png, .svg or .pdf."
        )


def save_figure(
    axes: Any, path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Write the figure that holds these axes, whole or not at all, and never over one of `inputs`."""
    check_format(path)
    # Drawn in memory, since matplotlib's PDF writer does not survive a full disk.
    np.ravel(axes)[0].figure.savefig(picture := io.BytesIO(), format=Path(path).suffix[1:].lower(), dpi=DPI)
    with whole_file(path, inputs=inputs) as target:
        target.write_bytes(picture.getvalue())
