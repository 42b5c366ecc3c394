"""Dask collections, and the running of a fold where their partitions are."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, islice
from typing import Any, TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Batch, Labels, Numbers
from fitline.sources.frames import Table, length_of, rows_from, table_of_columns
from fitline.sources.memory.columns import Converted, Stored, store
from fitline.sources.options import ReadOptions
from fitline.sources.schema import Request, Schema, merged_schema
from fitline.sources.source import Source, T, Wanted, no_such_column
from fitline.sources.text.evidence import sample_of
from fitline.sources.text.spelling import quoted

# A frame, series, array or scalar, and the names of its columns.
Group: TypeAlias = tuple[Sequence[str], Any]
# For each group that a task is given: our names for its columns, and a frame's own labels for them.
Layout: TypeAlias = Sequence[tuple[Sequence[str], Sequence[Any]]]

_PARTITIONS_SAMPLED = 100
_MERGED_AT_ONCE = 8
_CONNECT_SECONDS = 10


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def first_rows(values: Any) -> Any:
    """Something in memory with the columns and types of `values`, and no rows."""
    if not is_dask(values):
        return values[:0] if hasattr(values, "iloc") else np.asarray(values)[:0]
    if hasattr(values, "chunks"):
        return np.empty((0, *values.shape[1:]), values.dtype)
    return values._meta


def fold_tasks(
    task: Callable[..., T],
    arguments: Sequence[tuple[Any, ...]],
    merge: Callable[[T, T], T],
    scheduler: str | None,
) -> T:
    """Runs `task` on each set of arguments, and merges the results in order, in a tree, on the workers."""
    try:
        import dask
    except ImportError:
        raise DataError('A cluster needs Dask. Install it with: pip install "fitline[dask]"') from None

    # As nodes of their own, the functions are pickled once rather than once a task.
    shared_task, shared_merge = (
        dask.delayed(_Opaque(function), traverse=False) for function in (task, merge)
    )
    results = [dask.delayed(_call)(shared_task, *some) for some in arguments]
    while len(results) > 1:
        starts = range(0, len(results), _MERGED_AT_ONCE)
        results = [dask.delayed(_merge)(shared_merge, *results[i : i + _MERGED_AT_ONCE]) for i in starts]
    if scheduler is None:
        outcome = results[0].compute()
    else:
        with _connect(scheduler) as client:
            outcome = client.compute(results[0]).result()
    result: T = outcome.value
    return result


class _Opaque:
    """Keeps Dask from looking inside a value, where it would take tuples for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(task: _Opaque, *arguments: Any) -> _Opaque:
    return _Opaque(task.value(*arguments))


def _merge(merge: _Opaque, *results: _Opaque) -> _Opaque:
    return _Opaque(reduce(merge.value, (result.value for result in results)))


def _connect(scheduler: str) -> Any:
    from distributed import Client

    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise DataError(
            f"No Dask scheduler answers at {quoted(scheduler)}. Give the address that it printed."
        ) from None


class Partitioned(Source):
    """Columns of Dask collections that are cut into partitions at the same rows."""

    def __init__(self, groups: Sequence[Group], options: ReadOptions) -> None:
        super().__init__(tuple(dict.fromkeys(name for names, _ in groups for name in names)), options)
        self._groups = _aligned(groups)

    def with_columns(self, columns: Mapping[str, Any]) -> Partitioned:
        wider = Partitioned(
            [*self._groups, *(([name], values) for name, values in columns.items())], self.options
        )
        wider.named = self.named
        return wider

    def parts(self, name: str) -> Iterator[Stored]:
        """Of text, a sample from each of the first partitions."""
        if self._is_text(name):
            yield from islice(self._each([name], partial(_sample, name)), _PARTITIONS_SAMPLED)
        else:
            yield store(self._example(name), name)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """Brings the rows here, a partition at a time: for results that have a row per row."""
        return (replace(batch, threaded=True) for batch in self._each(wanted, self._reading(wanted)))

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        read = self._reading(wanted)
        return self._fold(wanted, lambda table, number: summarise(read(table, number)), merge)

    def fold_numbered(
        self, wanted: Wanted, summarise: Callable[[Batch, int], T], merge: Callable[[T, T], T]
    ) -> T:
        """The partitions' lengths are not known, so a pass over one column counts them first."""
        lengths = self._fold(list(wanted)[:1], lambda table, _: [table.n_rows], operator.add)
        read, starts = self._reading(wanted), [0, *accumulate(lengths)]
        return self._fold(wanted, lambda table, number: summarise(read(table, number), starts[number]), merge)

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        if not any(hasattr(values, "divisions") for _, values in self._groups):
            return super().table(columns, per_row=per_row)
        return Table({}, 0, index=()).table(columns, per_row=False)

    def _example(self, name: str) -> Any:
        """A scalar as one row; any other column with no rows."""
        names, values = next(group for group in reversed(self._groups) if name in group[0])
        block = first_rows(values) if is_dask(values) else np.atleast_1d(values)
        return _table([(names, getattr(values, "columns", ()))], [block], {}).columns[name]

    def _is_text(self, name: str) -> bool:
        example = self._example(name)
        return not len(example) and example.dtype.kind in "OUST" and example.dtype.name != "category"

    def _reading(self, wanted: Wanted) -> Callable[[Table, int], Batch]:
        """Any text that is wanted as numbers or dates is surveyed first, so that all partitions read it alike."""
        requests = {name: self.request(name, how) for name, how in wanted.items()}
        unsettled = {
            name: Request(role, known)
            for name, (role, known) in requests.items()
            if (role in ("number", "date", "local") or (role == "auto" and known.kind != "text"))
            and (known.dates is None if known.kind == "date" else None in (known.decimal, known.unit))
            and self._is_text(name)
        }
        findings = self._fold(unsettled, partial(_findings, unsettled), merged_schema) if unsettled else ()
        for name, found in findings:
            requests[name] = requests[name]._replace(type=requests[name].type.merged(found))

        def read(table: Table, number: int) -> Batch:
            batch = table.batch(requests, rows_from(0, f"partition {number}"))
            return replace(batch, threaded=False, findings=merged_schema(findings, batch.findings))

        return read

    def _fold(
        self, wanted: Collection[str], work: Callable[[Table, int], T], merge: Callable[[T, T], T]
    ) -> T:
        return fold_tasks(*self._tasks(wanted, work), merge, self.options.get("scheduler"))

    def _each(self, wanted: Collection[str], work: Callable[[Table, int], T]) -> Iterator[T]:
        task, partitions = self._tasks(wanted, work)
        for partition in partitions:
            yield fold_tasks(task, [partition], operator.add, self.options.get("scheduler"))

    def _tasks(
        self, wanted: Collection[str], work: Callable[[Table, int], T]
    ) -> tuple[Callable[..., T], list[tuple[Any, ...]]]:
        """A task that gives `work` a partition's table and number; and its arguments, for each partition."""
        layout: list[tuple[Sequence[str], Sequence[Any]]] = []
        blocks: list[Any] = []
        for names, values in self._groups:
            positions = [position for position, name in enumerate(names) if name in wanted]
            if not positions and blocks:
                continue
            labels = []
            if hasattr(values, "columns") and values.ndim == 2:
                # Selecting first lets Dask read only these columns from its files.
                labels = [values.columns[i] for i in positions or [0]]
                names, values = [names[i] for i in positions or [0]], values[labels]
            layout.append((names, labels))
            blocks.append(_delayed_blocks(values) if is_dask(values) else values)
        counts = {len(own) for own in blocks if isinstance(own, list)}
        if len(counts) > 1:
            raise _not_lined_up(layout[-1][0][0])
        n_partitions = counts.pop()
        blocks = [own if isinstance(own, list) else [own] * n_partitions for own in blocks]
        partitions, options = list(zip(range(n_partitions), *blocks, strict=True)), self.options
        return lambda number, *own: work(_table(layout, own, options), number), partitions


def _delayed_blocks(values: Any) -> list[Any]:
    import dask

    # Dask would join small files, and differently for each choice of columns.
    with dask.config.set({"optimization.tune.active": False}):
        return list(values.to_delayed().ravel() if hasattr(values, "chunks") else values.to_delayed())


def _not_lined_up(name: str) -> DataError:
    return DataError(
        f"The rows of {quoted(name)} do not line up with the partitions of the Dask data. "
        "Give it the same length and partitions, or make it a column of the frame."
    )


def _n_partitions(values: Any) -> int:
    return int(values.numblocks[0] if hasattr(values, "chunks") else values.npartitions)


def _aligned(groups: Sequence[Group]) -> list[Group]:
    """Cuts arrays at the rows where the first Dask collection is cut, and only there."""
    import dask.array as da

    leader = next(values for _, values in groups if is_dask(values))
    lengths = leader.chunks[0] if hasattr(leader, "chunks") and not np.isnan(leader.shape[0]) else None
    aligned = []
    for names, values in groups:
        if not is_dask(values) and length_of(values, names[0]) is None:
            aligned.append((names, values))
            continue
        if lengths and not is_dask(values):
            values = da.from_array(np.asanyarray(values), chunks=-1, name=False)
        if hasattr(values, "chunks") and is_dask(values):
            cuts: dict[int, Any] = dict.fromkeys(range(1, values.ndim), -1)
            if lengths and values.shape[0] == sum(lengths):
                cuts[0] = lengths
            values = values.rechunk(cuts) if cuts else values
        if not is_dask(values) or _n_partitions(values) != _n_partitions(leader):
            raise _not_lined_up(names[0])
        aligned.append((names, values))
    return aligned


def _table(layout: Layout, blocks: Sequence[Any], options: ReadOptions) -> Table:
    columns: dict[str, Any] = {}
    for (names, labels), block in zip(layout, blocks, strict=True):
        if hasattr(block, "columns"):  # by label, since a partition's columns may be in any order
            for name, label in zip(names, labels, strict=True):
                if label not in block.columns:
                    raise no_such_column(name, list(map(str, block.columns)), "A partition")
                columns[name] = block[label]
        else:
            columns.update(zip(names, block.T if np.ndim(block) == 2 else [block], strict=True))
    return table_of_columns(columns, options)


def _sample(name: str, table: Table, number: int) -> Stored:
    stored = store(table.columns[name], name)
    if isinstance(stored, Numbers | Labels):
        return stored.take(slice(1000))
    return Converted(sample_of(stored)) if isinstance(stored, Converted) else sample_of(stored)


def _findings(requests: Mapping[str, Request], table: Table, number: int) -> Schema:
    table.is_whole = False
    readers = table.readers(requests)
    for name, reader in readers.items():
        with suppress(DataError):  # another partition may settle it, and if not, the next pass says so
            reader.read(next(table.parts(name)), str)
    return tuple((name, found) for name, reader in readers.items() if (found := reader.findings))
