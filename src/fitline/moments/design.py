"""What a fit reads from each row: a formula's plan, the schema of its columns, and the weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from fitline.formula import Expression, Plan
from fitline.moments.cells import roles_of
from fitline.moments.timeline import Latest, joined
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
    classes: tuple[Level, ...] | None = None  # the labels that a response codes as 0, 1 and so on
    # If not, a row with a negative weight or an undefined transform is made infinite, and spoils only its own fits.
    refuses_rows: bool = True
    schema: Schema = ()  # how the cells are read; a column without an entry is left to its source
    notes: tuple[str, ...] = ()  # what the source had to say of its rows
    incomplete: tuple[str, ...] | None = None  # the columns seen to have missing values, if that is tracked
    weight_rule: Expression | None = None  # if `weights` is an expression, rather than a column's name
    has_sigma: bool = False  # whether `weights` gives known standard deviations, rather than 1/variance
    trials: str | None = None  # they multiply the weights
    where: Expression | None = None  # the source applies it; it is kept here for the rows of an update
    latest: Latest = ()  # the last dates in `time_column`
    # Whether the response counts successes, and so is divided by the trials. None until the rows have been seen.
    has_successes: bool | None = None

    def merged(self, later: Design) -> Design:
        """This design, with what was found in later rows too."""
        if later is self:
            return self
        return self.having_found(later.schema, later.notes, later.incomplete or ()).having_reached(
            later.latest
        )

    def having_reached(self, latest: Latest) -> Design:
        latest = latest and joined(self.latest, latest)
        return replace(self, latest=latest) if latest and latest != self.latest else self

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
    def weighting(self) -> Expression | None:
        return self.weight_rule or (None if self.weights is None else Expression.of_column(self.weights))

    @cached_property
    def weight_columns(self) -> tuple[str, ...]:
        """Those that the weights and the counts are read from."""
        return (*(self.weighting.columns if self.weighting else ()), *filter(None, [self.counts]))

    @property
    def is_weighted(self) -> bool:
        """By weights or by counts."""
        return self.weights is not None or self.counts is not None

    @cached_property
    def absorbed_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.plan.absorbed for name in names))

    @cached_property
    def plain_columns(self) -> frozenset[str]:
        """Those in which a missing cell always loses its row."""
        inputs = (*(self.plan.instrumented or self.plan).inputs, self.response)
        own = (name for used in inputs if used.column or used.unlearned for name in used.columns)
        return frozenset((*own, *self.clusters, *self.absorbed_columns))

    @cached_property
    def kind_of(self) -> dict[str, Kind]:
        return dict(zip(self.plan.columns, self.kinds, strict=True))

    @cached_property
    def time_column(self) -> str | None:
        """The column of dates, if a prediction needs no other."""
        names = self.plan.input_columns
        return names[0] if len(names) == 1 and self.kind_of[names[0]] == "date" else None

    @property
    def needs_new_weights(self) -> bool:
        """Whether a new row's weight must be given, since the fit has no expression to work it out."""
        return self.weights is not None and self.weight_rule is None

    @property
    def knows_noise_at_points(self) -> bool:
        """Whether the predictors alone give a new row's weight, and so its prediction interval."""
        return not self.needs_new_weights and set(self.weight_rule_roles) <= set(self.plan.input_columns)

    def is_date(self, variable: Expression) -> bool:
        return variable.column is not None and self.kind_of[variable.column] == "date"

    @cached_property
    def predictor_roles(self) -> dict[str, Role]:
        return self._roles_of(self.plan)

    @cached_property
    def roles(self) -> dict[str, Role]:
        roles = self._roles_of(self.plan.instrumented or self.plan, self.response)
        if self.classes is not None:
            roles[self.response.columns[0]] = "label"
        roles |= self.weight_rule_roles if self.weight_rule else {}
        numeric = (None if self.weight_rule else self.weights, self.counts, self.trials)
        roles |= dict.fromkeys(filter(None, numeric), "number")
        return roles | {name: "key" for name in self.clusters if name not in roles}

    @cached_property
    def weight_rule_roles(self) -> dict[str, Role]:
        """What a new row needs for its weight to be worked out."""
        return self._numeric_roles([self.weight_rule] if self.weight_rule else [])

    @cached_property
    def where_roles(self) -> dict[str, Role]:
        return self._numeric_roles([self.where] if self.where else [])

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
        plan = self.plan
        others = plan.factors or plan.offset or plan.absorbed or self.is_weighted or self.trials
        return plain and not (others or self.clusters or self.classes)

    @cached_property
    def positional_width(self) -> int:
        """How many predictors there are, if they are plain numbers that no term combines; otherwise 0."""
        plan = self.plan
        is_plain = tuple(variable.column for variable in plan.variables) == plan.input_columns
        is_additive = not (plan.factors or plan.offset or plan.absorbed) and all(
            len(term.powers) < 2 for term in plan.terms
        )
        needs_reading = "date" in self.kinds or any(known.na for _, known in self.schema)
        return len(plan.variables) if is_plain and is_additive and not needs_reading else 0

    @cached_property
    def formula_only(self) -> Design:
        """For rows that are only to be compared with the fit, and need no weights."""
        return replace(
            self,
            weights=None,
            weight_rule=None,
            has_sigma=False,
            counts=None,
            clusters=(),
            missing="drop",
            refuses_rows=True,
            incomplete=None,
        )

    def _roles_of(self, plan: Plan, *others: Expression) -> dict[str, Role]:
        """A column that is both a category and a number is read as a number."""
        labelled = [factor.expression.column for factor in plan.factors]
        worked_out = [factor.expression for factor in plan.factors if factor.expression.column is None]
        numeric = [*worked_out, *plan.variables, *([plan.offset] if plan.offset else []), *others]
        roles: dict[str, Role] = dict.fromkeys(self.absorbed_columns, "key")
        roles.update(dict.fromkeys(filter(None, labelled), "label"))
        return roles | self._numeric_roles(numeric)

    def _numeric_roles(self, expressions: Sequence[Expression]) -> dict[str, Role]:
        kinds = {name: known.kind for name, known in self.schema} | self.kind_of
        roles = roles_of(expressions, kinds.__getitem__)
        return {
            name: "local" if role == "date" and name in self.local_columns else role
            for name, role in roles.items()
        }

    @cached_property
    def local_columns(self) -> set[str]:
        """A month or an hour is that of the place, so these columns' times are read without their zones."""
        plan = self.plan.instrumented or self.plan
        used = filter(None, (*plan.inputs, plan.response, self.where, self.weight_rule))
        return {name for expression in used if expression.is_local for name in expression.columns}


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
