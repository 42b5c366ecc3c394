"""Redraws the pictures in this folder: python docs/images/draw.py"""

from pathlib import Path

import fitline
from fitline.show.figures import headless, save_figure

HERE = Path(__file__).parent

galton = fitline.fit("child ~ parent", HERE.parents[1] / "examples" / "galton.csv")
with headless():
    save_figure(galton.plot(both=True), HERE / "galton.png")
    save_figure(galton.plot_diagnostics(), HERE / "diagnostics.png")
