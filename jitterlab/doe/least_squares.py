"""Any design: unbalanced, with treatments missing, Plackett-Burman, or with only some terms wanted.

A sum of squares is what the model loses without that term alone (type III, with contrasts that sum to zero),
so it tests the same thing as the effect beside it.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from jitterlab.base.errors import InputError
from jitterlab.doe.cells import Cells, Floats
from jitterlab.doe.model import Alias, Members, Model, Term, contrasts
from jitterlab.doe.overlaps import separate

MAX_PARAMETERS = 2_500
_MAX_ENTRIES = 3 * 10**7  # of one matrix
_NEGLIGIBLE = 1e-8


def most_parameters(cells: Cells) -> int:
    """Return how many columns a matrix with a row for each cell may have."""
    return min(MAX_PARAMETERS, _MAX_ENTRIES // cells.size)


class LeastSquares(Model):
    """The terms `wanted`, or else all terms up to the highest order that the design can estimate together."""

    def __init__(self, cells: Cells, used: Sequence[int], order: int, wanted: Sequence[Members] | None) -> None:
        super().__init__(cells)
        self._used = used
        self._most = most_parameters(cells)
        self._weights = np.sqrt(cells.runs)[:, None]
        self._norm = math.sqrt(cells.runs.sum())
        self._blocks = [self._weights]  # weighted columns: the mean's, then each term's
        self._basis = self._weights / self._norm  # orthonormal, with the same span
        self._partial: list[Members] = []

        self._codings, self._shared = separate(cells.factors, used)
        self.names += [shared.name for shared in self._shared]
        self.warnings += [shared.warning for shared in self._shared]

        required = [(factor,) for factor in used] if wanted is None else sorted(wanted, key=lambda m: (len(m), m))
        required += [(member,) for member in range(len(cells.factors), len(self.names))]
        if (count := sum(map(self._df, required))) > self._most:
            widest = max((cells.factors[factor] for factor in used), key=lambda factor: factor.size)
            raise InputError(
                f"This model needs {count:,} parameters, and the limit for this design is {self._most:,}. "
                f"{widest.name} has {widest.size:,} levels: if it is no factor, leave it out with --factors."
            )
        # Of two nested factors, the coarser one comes first and keeps its whole effect.
        self._add_in_turn(sorted(required, key=lambda members: (len(members), self._df(members))))
        for size in range(2, order + 1 if wanted is None else 0):
            if self._basis.shape[1] == cells.size or not self._add_order(size):
                break
        self._solve()
        self._find_aliases()

    def _df(self, members: Members) -> int:
        return math.prod(self._codings[member].by_level.shape[1] for member in members)

    def _columns(self, members: Members) -> Floats:
        columns = self._weights
        for member in members:
            own = self._codings[member].by_level[self._codings[member].codes]
            columns = (columns[:, :, None] * own[:, None, :]).reshape(self.cells.size, -1)
        return columns

    def _unexplained(self, columns: Floats) -> Floats:
        return np.asarray(columns - self._basis @ (self._basis.T @ columns))

    def _span(self, columns: Floats) -> Floats:
        """Return an orthonormal basis of the columns."""
        vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
        return np.asarray(vectors[:, sizes > _NEGLIGIBLE * self._norm])

    def _keep(self, members: Members, columns: Floats, new: Floats) -> None:
        """Add a term. Of one that the model holds in part, add the rest, which changes no earlier estimate."""
        whole = new.shape[1] == columns.shape[1]
        self._partial += [] if whole else [members]
        self._blocks.append(columns if whole else new * self._norm)
        self.terms.append(Term(members, new.shape[1]))

    def _add_in_turn(self, required: Sequence[Members]) -> None:
        for members in required:
            columns = self._columns(members)
            new = self._span(self._unexplained(columns))
            if new.shape[1] < columns.shape[1]:
                overlaps = self._overlapping(columns)
                how = "is left out" if not new.size else "is credited only with what remains"
                partly = " wholly" if new.size else ""
                self.warnings.append(
                    f"{self.name(members)} cannot be{partly} told apart from {overlaps}, so it {how}. "
                    "Add treatments that vary them separately."
                )
            if new.size:
                self._keep(members, columns, new)
                self._basis = np.hstack([self._basis, new])

    def _overlapping(self, columns: Floats) -> str:
        """Name the terms that make up whatever the model already holds of these columns."""
        _, sizes, directions = np.linalg.svd(self._unexplained(columns), full_matrices=False)
        new = directions[sizes > _NEGLIGIBLE * self._norm]
        held = columns - columns @ new.T @ new
        parts = np.abs(np.linalg.lstsq(np.hstack(self._blocks), held, rcond=None)[0]).max(axis=1)
        names = [self.name(term.members) for term, rows in self._rows() if parts[rows].max() > _NEGLIGIBLE]
        return ", ".join(names[:5]) + (" and others" if len(names) > 5 else "") or "the mean"

    def _rows(self) -> list[tuple[Term, slice]]:
        ends = itertools.accumulate(term.df for term in self.terms)
        return [(term, slice(end + 1 - term.df, end + 1)) for term, end in zip(self.terms, ends, strict=True)]

    def _add_order(self, size: int) -> bool:
        """Add all interactions of `size` factors or none, since choosing among them would be arbitrary."""
        found: list[tuple[Members, Floats, Floats]] = []
        seen: set[bytes] = set()
        count = self._basis.shape[1]
        for members in itertools.combinations(self._used, size):
            if max(count + self._df(members), len(seen) // 4) > self._most:
                self.warnings.append(
                    f"Interactions of {size} or more factors count as error: with them, this unbalanced model "
                    f"would pass the limit of {self._most:,} parameters."
                )
                return False
            columns = self._columns(members)
            if (key := _signature(columns)) in seen:
                continue
            seen.add(key)
            if (new := self._span(self._unexplained(columns))).size:
                found.append((members, columns, new))
                count += new.shape[1]
            if count > self.cells.size:
                break
        if not found:
            return False
        together = self._span(self._unexplained(np.hstack([new for _, _, new in found]) * self._norm))
        if self._basis.shape[1] + together.shape[1] < count:
            self.warnings.append(
                f"This design cannot tell the interactions of {size} or more factors from one another, so they "
                "count as error. Name those that you expect with --terms."
            )
            return False
        for members, columns, new in found:
            self._keep(members, columns, new)
        self._basis = np.hstack([self._basis, together])
        return True

    def _solve(self) -> None:
        orthogonal, triangle = np.linalg.qr(np.hstack(self._blocks))
        self._inverse = linalg.solve_triangular(triangle, orthogonal.T)  # weighted means to coefficients
        self._order = sorted(self._rows(), key=lambda pair: (len(pair[0].members), pair[0].members))
        scorers = []
        for term, rows in self._order:
            root = np.linalg.cholesky(self._inverse[rows] @ self._inverse[rows].T)
            scorers.append(linalg.solve_triangular(root, self._inverse[rows], lower=True))
            if self._df(term.members) == 1 and all(self._codings[member].has_effect for member in term.members):
                term.scale = 2 * float(root[0, 0])
        self.terms = [term for term, _ in self._order]
        self._scorer = np.vstack(scorers) * self._weights.T

    def _find_aliases(self) -> None:
        """Find what each term that was left out adds to the estimates (the alias matrix of Box and Wilson)."""
        if self.cells.size == math.prod(self.cells.factors[factor].size for factor in self._used):
            return  # with every combination run, what is left out was left out by choice
        held = {term.members for term in self.terms}
        exact = {_signature(self._columns(term.members)): term for term in self.terms if term.df == 1}
        highest = max(map(len, held))
        others = (m for size in range(1, max(highest + 2, 4)) for m in itertools.combinations(self._used, size))
        for members in itertools.islice((m for m in others if m not in held and self._df(m) == 1), self._most):
            column = self._columns(members)
            if twin := exact.get(_signature(column)):
                sign = np.sign(column[0, 0] * self._columns(twin.members)[0, 0])
                twin.aliases.append(Alias(members, float(sign)))
            elif len(members) <= max(highest, 2):
                weights = (self._inverse @ column)[:, 0]
                for term, rows in self._order:
                    if not np.isnan(term.scale) and abs(weights[rows.start]) > _NEGLIGIBLE:
                        term.aliases.append(Alias(members, round(float(weights[rows.start]), 12), exact=False))

    def scores(self, means: Floats) -> Floats:
        return np.asarray(self._scorer @ means)

    def spread(self, values: Floats, power: int = 1) -> Floats:
        return np.asarray(self.by_term(self._scorer**2) ** power @ values)

    def overlap(self, variances: Floats) -> Floats:
        scorers = np.split(self._scorer, self.starts[1:])
        return np.array([np.sum(((scorer * variances) @ scorer.T) ** 2) for scorer in scorers])

    def ends(self, factor: int) -> tuple[str, str]:
        if factor >= len(self.cells.factors):
            return "the corners", "the centre"
        labels, column = self.cells.factors[factor].labels, self._codings[factor].by_level[:, 0]
        return labels[column.argmin()], labels[column.argmax()]

    def fitted(self, means: Floats) -> Floats:
        if self._basis.shape[1] == self.cells.size:
            return means
        return np.asarray(self._basis @ (self._basis.T @ (means * self._weights)) / self._weights)

    def level_weights(self, factor: int) -> Floats:
        """Adjust for the other factors, so that missing treatments lend a level no effect of theirs."""
        rows = next((rows for term, rows in self._order if term.members == (factor,)), None)
        if rows is None or self._shared or any(len(members) == 1 for members in self._partial):
            shared = ~self._codings[factor].by_level.any(axis=1, keepdims=True)  # such a level has no mean of its own
            return np.where(shared, np.nan, super().level_weights(factor))
        effects = contrasts(self.cells.factors[factor].size) @ self._inverse[rows]
        return np.asarray((self._inverse[0] + effects) * self._weights.T)


def _signature(columns: Floats) -> bytes:
    """Return the same bytes for columns that differ only in sign."""
    first = columns.flat[np.flatnonzero(columns)[0]] if columns.any() else 1.0
    return np.asarray(columns * np.sign(first) + 0.0).tobytes()
