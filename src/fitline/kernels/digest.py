"""A digest of all the source that goes into a kernel, for the name under which its machine code is kept.

Numba's cache notices an edit to a kernel's own file, but not to a helper or a constant in another.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(
    r"^\s*(?:from (fitline[\w.]*) import (\([^)]*\)|.*)|import (fitline[\w.]*))", re.MULTILINE
)
# This decides only when a kernel is compiled, and nothing that it imports becomes machine code.
_NOT_COMPILED = "fitline.kernels.jit"


@cache
def _text_of(module: str) -> str | None:
    """None if this is a package, or a name in a module."""
    path = _PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else None


def _imported_in(text: str) -> Iterator[str]:
    for home, names, module in _IMPORT.findall(text):
        yield home or module
        # In `from a import b`, b may be a module.
        if home and _text_of(home) is None:
            yield from (f"{home}.{name}" for name in re.findall(r"\w+", names))


def dependencies(*modules: str) -> dict[str, str]:
    """The text, by name, of these modules of fitline and of all that they import, directly or not."""
    found: dict[str, str] = {}
    waiting = [module for module in modules if module.startswith("fitline.")]
    while waiting:
        module = waiting.pop()
        if module not in found and module != _NOT_COMPILED and (text := _text_of(module)) is not None:
            found[module] = text
            waiting += _imported_in(text)
    return found


def digest_of(*modules: str) -> str:
    return hashlib.sha256(repr(sorted(dependencies(*modules).items())).encode()).hexdigest()[:12]
