"""The one record of a model's constraints, however they were written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..errors import ConstraintError, listing
from .active_set import check_feasible, smallest_conflict
from .linalg import Array
from .reduction import ConflictError, Reduction, eliminate


@lru_cache(maxsize=32)
def _recent(*contents: object) -> dict[str, System]:
    return {}


@dataclass(frozen=True, eq=False)
class System:
    """Rows ``matrix @ beta  (=, >=, <=)  rhs``, for a ``sense`` of 0, 1 and -1.

    ``labels`` gives each row as text, ``names`` each coefficient, and ``notes`` what a shorthand
    such as ``slopes`` stood for.
    """

    matrix: Array
    rhs: Array
    sense: Array
    labels: tuple[str, ...]
    names: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rhs)

    @cached_property
    def equalities(self) -> Array:
        """The numbers of the rows that are equalities."""
        return (self.sense == 0).nonzero()[0]

    @property
    def has_inequalities(self) -> bool:
        """Whether any row is an inequality."""
        return len(self.equalities) < len(self)

    @cached_property
    def reduction(self) -> Reduction:
        """The equalities in solved form. Raises if the rows cannot all hold."""
        try:
            if self.has_inequalities:
                check_feasible(*self.oriented())
            return eliminate(self.matrix[self.equalities], self.rhs[self.equalities])
        except ConflictError as conflict:
            labels = [self.labels[row] for row in smallest_conflict(*self.oriented(), conflict.rows)]
            problem = "can never hold. Remove it" if len(labels) == 1 else "cannot all hold. Remove one"
            raise ConstraintError(f"{listing(labels, most=20)} {problem}, or change its value.") from None

    def shared(self) -> System:
        """An equal system that was used lately, whose solved form and ranges are known; else this one.

        Simulations fit thousands of small samples under the same constraints.
        """
        if self.matrix.size > 10_000:
            return self
        contents = self.matrix.tobytes(), self.rhs.tobytes(), self.sense.tobytes()
        return _recent(contents, self.labels, self.names, self.notes).setdefault("system", self)

    def oriented(self) -> tuple[Array, Array, Array]:
        """The matrix and right-hand side with ``<=`` rows negated, and which rows are equalities."""
        sign = np.where(self.sense < 0, -1.0, 1.0)
        return self.matrix * sign[:, None], self.rhs * sign, self.sense == 0

    def take(self, rows: Sequence[int] | Array) -> System:
        """Some of the rows."""
        rows = np.asarray(rows, dtype=np.intp)
        labels = tuple(self.labels[row] for row in rows)
        notes = self.notes if any("slopes" in label for label in labels) else ()
        return System(self.matrix[rows], self.rhs[rows], self.sense[rows], labels, self.names, notes)

    @classmethod
    def stack(cls, parts: Sequence[System], names: tuple[str, ...]) -> System:
        """The rows of several systems, in order."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([np.empty((0, len(names))), *(part.matrix for part in parts)]),
            np.concatenate([np.empty(0), *(part.rhs for part in parts)]),
            np.concatenate([np.empty(0, dtype=int), *(part.sense for part in parts)]),
            tuple(label for part in parts for label in part.labels),
            names,
            tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )
