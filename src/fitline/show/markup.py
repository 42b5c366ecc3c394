"""Users' text, escaped so that it stays text in Markdown and LaTeX."""

from __future__ import annotations

import re
import unicodedata

from fitline.show.text import printable

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX = {
    **{char: "\\" + char for char in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\textquotedbl{}",
    # These would join a neighbour in a ligature, or be read as an option of the line break before them.
    **{char: f"{{{char}}}" for char in "-',[]*"},
    **{letter: f"$\\{name}$" for letter, name in zip(_GREEK, _GREEK_NAMES.split(), strict=True)},
}


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(char) or _latex_letter(char) for char in printable(text))


def _latex_letter(char: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so those are given by their code."""
    is_accented = char < "ſ" and unicodedata.normalize("NFD", char)[0].isascii()
    is_known = is_accented or (char <= "ÿ" and unicodedata.category(char) != "Cf") or char in "ŁłŒœ–—€"
    return char if is_known else f"{{[}}U+{ord(char):04X}]"


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|$~#!]", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
