"""What fitline raises and warns."""


class FitlineError(ValueError):
    """Input that fitline cannot use. The message names the cause and the way out."""


class FormulaError(FitlineError):
    """A formula or hypothesis that cannot be read, or that does not suit the data."""


class DataError(FitlineError):
    """A table, column or cell that cannot be read or fitted."""


class ModelFileError(FitlineError):
    """A saved model that cannot be opened."""


class FitlineWarning(UserWarning):
    """The fit went ahead, but not quite as asked."""
