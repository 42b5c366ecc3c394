"""What groups and responses share in reading: the first pass's model and scaling, and later passes' pieces."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from fitline.kernels.packed import choose_scalings
from fitline.kernels.vector import Array
from fitline.many.batched import Inputs, Model, without_infinities
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.reading import Reading, require_rereadable
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, data_changed, summarise
from fitline.sources import Column, Source

T = TypeVar("T")

SAMPLE_ROWS = 1024


def model_of(source: Source, design: Design) -> Model:
    """With factors, this takes a pass to find their levels."""
    if not design.plan.factors:
        return Model.numeric(design)
    require_rereadable(source, "Fitting many models with a category among the predictors")
    return Model.of(Reading.of(source, design).fold(_finite_moments, merge))


def _finite_moments(rows: Rows) -> Moments:
    return summarise(without_infinities(rows)[0])


@dataclass
class SharedBasis:
    """The scaling of a first pass: that of the first usable rows, if the batches will be read here, in turn."""

    model: Model
    scaling: Array
    open: bool

    @staticmethod
    def of(model: Model, source: Source) -> SharedBasis:
        return SharedBasis(model, model.plain_scalings(1), source.in_memory or not source.rereadable)

    def suggest(self, inputs: Inputs) -> None:
        if self.open:
            values = inputs.take(slice(None, None, inputs.n_rows // SAMPLE_ROWS + 1)).slot_values()
            values = values[:, np.isfinite(values).all(axis=0)]
            if values.size:
                least, most = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
                self.scaling = choose_scalings(self.model.plain, least, most)
            self.open = not values.size and not inputs.used().any()


class Piece(NamedTuple):
    """Some rows of the chosen fits. Those of any one fit are in their order."""

    inputs: Inputs
    owners: Array  # for each row, the place of its fit among the chosen ones
    clusters: list[Column]

    @staticmethod
    def of(model: Model, rows: Rows, chosen: slice | Array, owners: Array) -> Piece:
        clusters = [rows.batch.columns[name].take(chosen) for name in model.design.clusters]
        return Piece(model.inputs(without_infinities(rows)[0]).take(chosen), owners, clusters)


class Rereading(ABC):
    """Further passes over the rows of some of the fits."""

    # How many fits to take in a pass that keeps something for each of their rows.
    at_a_time = 1 << 62

    @abstractmethod
    def fold_batches(
        self, chosen: Array, summarise: Callable[[Iterable[Piece]], T], merge: Callable[[T, T], T]
    ) -> T:
        """One pass, which summarises each batch's pieces."""

    def fold(self, chosen: Array, summarise: Callable[[Piece], T], merge: Callable[[T, T], T]) -> T:
        """One pass, which summarises each piece that has rows."""

        def merge_found(earlier: T | None, later: T | None) -> T | None:
            return later if earlier is None else earlier if later is None else merge(earlier, later)

        def summarise_pieces(pieces: Iterable[Piece]) -> T | None:
            return reduce(merge_found, (summarise(piece) for piece in pieces if len(piece.owners)), None)

        if (found := self.fold_batches(chosen, summarise_pieces, merge_found)) is None:
            raise data_changed()
        return found
