"""How a name is written in a formula, and how a typed name finds the data's own."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

from fitline.errors import FormulaError
from fitline.formula.messages import shown

# Dots are letters, as in R. `\w` omits combining accents and the vowel signs of Indic scripts and Thai.
BARE_NAME = r"\.?[^\W\d][\w.\u0300-\u036f\u0900-\u0eff]*"
QUOTED_NAME = r"`(?:[^`]|``)*+`"
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"

_is_bare = re.compile(BARE_NAME).fullmatch
_LISTED = 10


def quote(name: str) -> str:
    """The name as a formula spells it: in backticks if it needs them, with its own backticks doubled."""
    return name if _is_bare(name) else enclose(name, "`")


def enclose(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark


def unquote(text: str) -> str:
    mark = text[0]
    return text[1:-1].replace(mark * 2, mark)


def match_name(name: str, names: Sequence[str]) -> str:
    """The one of `names` that is `name`, or differs only in letter case, outer spaces or Unicode form."""
    return name if name in names else NameIndex(names).match(name)


class NameIndex:
    """`match_name` for many look-ups among the same names."""

    def __init__(self, names: Sequence[str], noun: str = "column") -> None:
        self.names = dict.fromkeys(names)
        self._noun = noun

    def match(self, name: str) -> str:
        if name in self.names:
            return name
        alike = self.alike(name)
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise FormulaError(f"{_listed([name])} could be any of {_listed(alike)}. Type one exactly.")
        raise FormulaError(f"There is no {self._noun} {_listed([name])}. {self._suggestion(name)}")

    def alike(self, name: str) -> list[str]:
        return self._by_loose_form.get(_loose_form(name), [])

    @cached_property
    def _by_loose_form(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(_loose_form(name), []).append(name)
        return groups

    def _suggestion(self, name: str) -> str:
        typed = _loose_form(name)[:100]  # difflib is quadratic in the length
        forms = self._by_loose_form
        close = difflib.get_close_matches(typed, forms, n=3)
        # A name like unit-price, typed without backticks, arrives here as its first word.
        longer = [form for form in forms if typed and form.startswith(typed)][:3]
        nearest = [match for form in dict.fromkeys(close + longer) for match in forms[form]]
        if nearest:
            return f"The nearest names are: {_listed(nearest)}."
        return f"The {self._noun}s are: {_listed(list(self.names)) or 'none'}."


def _loose_form(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold()).strip()


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(shown(quote(name)) for name in names[:_LISTED]) + more
