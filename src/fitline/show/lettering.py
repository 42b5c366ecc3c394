"""Names in any script: fonts that have their letters, and marks that keep right-to-left names in place."""

from __future__ import annotations

import re
from functools import cache, lru_cache

_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RUN = re.compile(rf"(?<!\u200e){_RIGHT_TO_LEFT}(?:[\w ]*{_RIGHT_TO_LEFT})?\w*")


def in_place(text: str) -> str:
    """Left-to-right marks around a right-to-left name stop it from taking the numbers beside it along."""
    return text if text.isascii() else _RUN.sub("\u200e\\g<0>\u200e", text.replace("\u200e", ""))


def needs_other_font(text: str) -> bool:
    """Whether matplotlib's own font lacks a letter, or the letters must be joined and reversed."""
    return bool(_missing(text) or _RUN.search(text.replace("\u200e", "")))


def families_for(text: str) -> list[str]:
    """Matplotlib's families, and then installed ones for any letters that those lack."""
    from matplotlib import rcParams

    missing = _missing(text)
    return [*rcParams["font.family"], *(_families_with(missing) if missing else ())]


def _missing(text: str) -> frozenset[int]:
    if text.isascii():
        return frozenset()
    from matplotlib.font_manager import FontProperties, findfont

    return frozenset(map(ord, text.replace("\n", ""))) - _letters_in(findfont(FontProperties()))


@lru_cache(maxsize=4)
def _letters_in(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(path).get_charmap())


@cache
def _installed() -> dict[str, str]:
    """The file of each upright family, with those that have no serifs first."""
    from matplotlib.font_manager import fontManager

    fonts = (own for own in fontManager.ttflist if own.style == "normal" and own.weight == 400)
    ordered = sorted(fonts, key=lambda own: ("Sans" not in own.name, "Mono" in own.name, own.name))
    return {own.name: own.fname for own in ordered if not own.name.startswith("Last Resort")}


@lru_cache(maxsize=256)
def _families_with(letters: frozenset[int]) -> tuple[str, ...]:
    from matplotlib.ft2font import FT2Font

    found = []
    for family, path in _installed().items():
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):  # matplotlib's list outlives a font that is removed
            continue
        if covered := {letter for letter in letters if font.get_char_index(letter)}:
            found.append(family)
            if not (letters := letters - covered):
                break
    return tuple(found)
