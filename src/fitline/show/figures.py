"""Making and saving matplotlib figures, and the look that all the plots share."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import FitlineError
from fitline.output import whole_file
from fitline.show.text import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY = "#222222", "#666666"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, "#999933")
MARKERS = "os^DvPX*"

FORMATS = (".png", ".svg", ".pdf")
DPI = 150
ALONE, PANEL = (7.2, 5.0), (4.2, 3.3)  # inches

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


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Names are the user's text, so a dollar sign in one does not start mathematics."""
    ax.set_xlabel(short(x), parse_math=False)
    ax.set_ylabel(short(y, 45), parse_math=False)
    if title:
        ax.set_title(title, fontsize="medium", parse_math=False)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], columns: int = 2) -> None:
    """Under the axes, where it hides no point."""
    from matplotlib.transforms import ScaledTranslation

    below = ax.transAxes + ScaledTranslation(0, -0.48, ax.figure.dpi_scale_trans)
    box = ax.legend(
        [artist for artist, _ in entries], ["-"] * len(entries), ncols=columns, frameon=False, fontsize="small",
        loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below,
    )  # fmt: skip
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set(text=short(words), parse_math=False)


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
