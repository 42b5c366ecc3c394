"""What fitline raises and warns."""

import sys
import warnings


class FitlineError(ValueError):
    """Input that fitline cannot use. The message names the cause and the way out."""


class FormulaError(FitlineError):
    """A formula or hypothesis that cannot be read, or that does not suit the data."""


class DataError(FitlineError):
    """A table, column or cell that cannot be read or fitted."""


class ModelFileError(FitlineError):
    """A saved model that cannot be opened."""


class Unsupported(FitlineError, AttributeError):
    """Something that this fit cannot give. As an AttributeError, tools that list a fit's attributes pass over it."""


class FitlineWarning(UserWarning):
    """The fit went ahead, but not quite as asked."""


def checked_flag(name: str, value: object) -> bool:
    """Taken for its truth, the text "False" would turn an option on."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise FitlineError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def warn(message: str) -> None:
    """Warn from the line of the user's code that called fitline."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(
        ("fitline.", "functools")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitlineWarning, stacklevel=level)
