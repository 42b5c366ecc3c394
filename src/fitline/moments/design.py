"""What a fit reads from each row: a formula's plan, the schema of its columns, and the weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from fitline.formula import Expression, Plan
from fitline.options import Missing
from fitline.sources import Kind, Level, Request, Role, Schema, Wanted
from fitline.sources.schema import merged_schema

__all__ = ["Design", "Missing", "shared_design"]


@dataclass(frozen=True)
class Design:
    plan: Plan
    kinds: tuple[Kind, ...]  # of each of the plan's columns
    weights: str | None = None
    counts: str | None = None
    clusters: tuple[str, ...] = ()
    missing: Missing = "drop"
    classes: tuple[Level, Level] | None = None  # the labels that a response codes as 0 and 1
    # If not, a row with a negative weight or an undefined transform is made infinite, and spoils only its own fits.
    refuses_rows: bool = True
    schema: Schema = ()  # how the cells are read; a column without an entry is left to its source
    notes: tuple[str, ...] = ()  # what the source had to say of its rows
    incomplete: tuple[str, ...] | None = None  # the columns seen to have missing values, if that is tracked

    def merged(self, later: Design) -> Design:
        """This design, with what was found in later rows too."""
        return self if later is self else self.having_found(later.schema, later.notes, later.incomplete or ())

    def having_found(
        self, schema: Schema = (), notes: tuple[str, ...] = (), incomplete: tuple[str, ...] = ()
    ) -> Design:
        return _having_found(self, schema, notes, incomplete)

    @cached_property
    def response(self) -> Expression:
        assert self.plan.response is not None
        return self.plan.response

    @cached_property
    def variables(self) -> tuple[Expression, ...]:
        """The numeric inputs, with the response last."""
        return (*self.plan.variables, self.response)

    @cached_property
    def weight_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.weights, self.counts) if name is not None)

    @cached_property
    def kind_of(self) -> dict[str, Kind]:
        return dict(zip(self.plan.columns, self.kinds, strict=True))

    def is_date(self, variable: Expression) -> bool:
        return variable.column is not None and self.kind_of[variable.column] == "date"

    @cached_property
    def predictor_roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = {factor.expression.columns[0]: "label" for factor in self.plan.factors}
        return roles | self._numeric_roles(*self.plan.variables)

    @cached_property
    def roles(self) -> dict[str, Role]:
        roles = self.predictor_roles | self._numeric_roles(self.response)
        if self.classes is not None:
            roles[self.response.columns[0]] = "label"
        roles |= dict.fromkeys(self.weight_columns, "number")
        return roles | {name: "key" for name in self.clusters if name not in roles}

    @cached_property
    def wanted(self) -> Wanted:
        return self.requests(self.roles)

    @cached_property
    def wanted_predictors(self) -> Wanted:
        return self.requests(self.predictor_roles)

    def requests(self, roles: Mapping[str, Role]) -> Wanted:
        """What to ask of a source, so that it reads these columns by the schema."""
        types = dict(self.schema)
        return {name: Request(role, types[name]) if name in types else role for name, role in roles.items()}

    @cached_property
    def reads_in_place(self) -> bool:
        """Whether the kernels can read the user's columns as they are, with no arrays in between."""
        plain = all(variable.column is not None for variable in self.variables)
        return plain and not (self.plan.factors or self.weight_columns or self.clusters or self.classes)

    @cached_property
    def positional_width(self) -> int:
        """How many predictors there are, if they are plain numbers that no term combines; otherwise 0."""
        plan = self.plan
        is_plain = tuple(variable.column for variable in plan.variables) == plan.predictor_columns
        is_additive = not plan.factors and all(len(term.powers) < 2 for term in plan.terms)
        needs_reading = "date" in self.kinds or any(known.na for _, known in self.schema)
        return len(plan.variables) if is_plain and is_additive and not needs_reading else 0

    @cached_property
    def formula_only(self) -> Design:
        """For rows that are only to be compared with the fit, and need no weights."""
        return Design(self.plan, self.kinds, classes=self.classes, schema=self.schema)

    def _numeric_roles(self, *variables: Expression) -> dict[str, Role]:
        columns = (column for variable in variables for column in variable.columns)
        return {column: "date" if self.kind_of[column] == "date" else "number" for column in columns}


# A design remembers what it has worked out, so repeated fits should share one.
shared_design = lru_cache(maxsize=128)(Design)


@lru_cache(maxsize=128)
def _having_found(
    design: Design, schema: Schema, notes: tuple[str, ...], incomplete: tuple[str, ...]
) -> Design:
    seen = design.incomplete
    return replace(
        design,
        schema=merged_schema(design.schema, schema),
        notes=tuple(dict.fromkeys(design.notes + notes)),
        incomplete=None
        if seen is None
        else tuple(name for name in design.roles if name in seen + incomplete),
    )
