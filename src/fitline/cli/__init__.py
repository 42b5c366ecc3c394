"""The `fitline` command. Its modules import the library only inside commands, so that --help is quick."""

from __future__ import annotations

import atexit
import gc
import os
import sys

import click

from fitline import __version__
from fitline.cli import applying, fitting, side_by_side, teaching, warm
from fitline.cli.console import INTERRUPTED, Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="fitline", message="%(prog)s %(version)s")
def main() -> None:
    """Fit regressions that are fast, accurate to 13 digits, and show their working.

    \b
      fitline fit heights.csv
      fitline fit homes.csv "price ~ area + district" --save model.json
      fitline predict model.json new_homes.csv --interval prediction
    """


for _command in (
    fitting.fit,
    applying.predict,
    teaching.explain,
    teaching.check,
    applying.calibrate,
    applying.score,
    applying.export,
    side_by_side.table,
    applying.merge,
    warm.warm,
):
    main.add_command(_command)


def run() -> None:
    """`main` as a process of its own."""
    # Importing makes many objects and little garbage, and looking for it takes a tenth of a short run.
    gc.set_threshold(200_000)
    if sys.stdout is None:
        sys.exit("Error: Standard output is closed, so there is nowhere to write the results.")
    try:
        main(prog_name="fitline")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            # Other threads may be in the middle of compiling, which cannot be stopped and need not be waited for.
            atexit._run_exitfuncs()
            os._exit(INTERRUPTED)
        raise
    finally:
        gc.freeze()
