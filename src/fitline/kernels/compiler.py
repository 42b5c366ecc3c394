"""Turns a kernel's source into machine code, and keeps it on disk for the next process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pickle import UnpicklingError
from typing import Any, TypeAlias

import numba
from numba import cloudpickle
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock

from fitline.kernels import pipeline
from fitline.kernels.digest import digest_of

Code: TypeAlias = Callable[..., Any]
Helpers: TypeAlias = Mapping[Code, tuple[Code, bool]]

_DAMAGED_CACHE = UnpicklingError, EOFError
_register_once = cache(pipeline.register_helper)


class _ReadOnlyCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba passes over a folder that it cannot write, such as one that `fitline warm` filled for an image."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = tuple(
            type(locator.__name__, (locator,), {"ensure_cache_path": lambda _: None})
            for locator in caching.CompileResultCacheImpl._locator_classes
        )


def types_of(args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.typeof, args))


def pickled(order: object) -> bytes:
    """Unlike `pickle`, this takes the local functions that row formulas are made of."""
    return cloudpickle.dumps(order)  # type: ignore[no-any-return]


def cache_folder(source: Code) -> str | None:
    """None if no folder can be written."""
    folder: str | None = _dispatcher(source).stats.cache_path
    return folder


def load(source: Code, types: tuple[Any, ...], helpers: Helpers) -> Code | None:
    """The kernel from the cache, or None if it is not there."""
    with global_compiler_lock:
        dispatcher = _dispatcher(source)
        for kind in (caching.FunctionCache, _ReadOnlyCache):
            with suppress(RuntimeError, OSError, *_DAMAGED_CACHE):
                # The public way first imports all that Numba can compile, which doubles the wait.
                if types not in dispatcher.overloads and (
                    found := kind(source)._load_overload(types, dispatcher.targetctx)
                ):
                    dispatcher.add_overload(found)
        if types not in dispatcher.overloads:
            return None
        # A later call with other types compiles on the spot.
        _register(helpers)
        return dispatcher  # type: ignore[no-any-return]


def build(source: Code, types: tuple[Any, ...], helpers: Helpers) -> Code:
    """The kernel from the cache, or else compiled now and kept there if it can be."""
    with global_compiler_lock:
        if found := load(source, types, helpers):
            return found
        _register(helpers)
        try:
            return _compile(_dispatcher(source), types)
        except OSError:  # the disk is full
            return _compile(_new_dispatcher(source, keep=False), types)


def _register(helpers: Helpers) -> None:
    for function, (source, inline) in list(helpers.items()):
        _register_once(function, source, inline)


def _compile(dispatcher: Any, types: tuple[Any, ...]) -> Code:
    try:
        dispatcher.compile(types)
    except _DAMAGED_CACHE:
        dispatcher.recompile()
        dispatcher.compile(types)
    return dispatcher  # type: ignore[no-any-return]


@cache
def _dispatcher(source: Code) -> Any:
    source.__qualname__ = f"{source.__name__}_{digest_of(source.__module__, pipeline.__name__)}"
    try:
        return _new_dispatcher(source, keep=True)
    except (RuntimeError, OSError):  # no folder can be written
        return _new_dispatcher(source, keep=False)


def _new_dispatcher(source: Code, keep: bool) -> Any:
    return numba.njit(nogil=True, cache=keep, pipeline_class=pipeline.Pipeline, **pipeline.OPTIONS)(source)
