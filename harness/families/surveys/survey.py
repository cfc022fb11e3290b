"""The one record that every layout is read into."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from harness.errors import InputError
from harness.families.surveys.settings import MAX_CELLS, MAX_VISITS
from harness.families.surveys.sheets import Sheet, is_value
from harness.families.surveys.words import GAPS, NOT_AVAILABLE, counted, first_few, squeezed


def _freeze(*arrays: np.ndarray) -> None:
    for array in arrays:
        array.flags.writeable = False


@dataclass(frozen=True)
class VisitLog:
    """The visits that were made: an entry for each, site after site, and in order within a site."""

    site: np.ndarray
    label: np.ndarray
    """The visit's position in `labels`. Sites share a label where the file gives their visits one name."""
    labels: tuple[str, ...]
    """The empty label is that of a visit known only from `data.visits`."""
    effort: np.ndarray
    """The share of its window for which a camera or recorder ran; 1 for any other visit."""

    def __post_init__(self) -> None:
        _freeze(self.site, self.label, self.effort)

    def __len__(self) -> int:
        return len(self.site)

    @property
    def order(self) -> np.ndarray:
        """Each visit's place among those to its site, from 0."""
        return np.arange(len(self)) - np.searchsorted(self.site, self.site)


@dataclass(frozen=True)
class Source:
    """A table that was read, with the site and the visit that each of its rows tells of, or -1."""

    sheet: Sheet
    site: np.ndarray
    visit: np.ndarray | None = None

    def values(self, column: int, owner: np.ndarray, size: int, what: str) -> np.ndarray:
        """One value for each owner: floats with NaN for a gap or, in a column of words, text with ""."""
        sheet, gaps = self.sheet, (*GAPS, *NOT_AVAILABLE)
        if numeric := all(map(is_value, sheet.distinct(column)[1])):
            cells = sheet.numbers([column], gaps)[:, 0]
        else:
            codes, names = sheet.spellings(column)
            cells = np.array(names, dtype=object)[codes]
        known = (owner >= 0) & ~sheet.among(column, gaps)
        values = np.full(size, np.nan) if numeric else np.full(size, "", dtype=object)
        values[owner[known][::-1]] = cells[known][::-1]
        sheet.refuse(known & (cells != values[owner]), [column], f"{{}} differs from an earlier row of the same {what}")
        return values


@dataclass(frozen=True)
class Survey:
    """Species × site × visit. The visits are kept sparse, so that memory follows the number of records."""

    species: tuple[str, ...]
    sites: tuple[str, ...]
    counts: np.ndarray
    """Species × site: the visits with a detection."""
    visits: np.ndarray
    """Species × site: the visits on which the species was looked for."""
    notes: tuple[str, ...]
    """What was dropped, merged or assumed."""
    sources: tuple[Source, ...] = ()
    log: VisitLog | None = None
    """None for a matrix, which does not tell its visits apart; and so are the next two."""
    detected: sparse.csr_array | None = None
    """Species × entry of `log`."""
    skipped: sparse.csr_array | None = None
    """Species × entry of `log`: the visit was made, but not for this species."""

    def __post_init__(self) -> None:
        _freeze(self.counts, self.visits)

    @classmethod
    def of_visits(
        cls,
        species: Sequence[str],
        sites: Sequence[str],
        log: VisitLog,
        records: tuple[np.ndarray, np.ndarray, np.ndarray],
        notes: Sequence[str],
        sources: Sequence[Source],
    ) -> Self:
        """`records` are each one's species, entry of `log` and amount, with NaN for not surveyed."""
        path, effort = sources[0].sheet.path, np.bincount(log.site, minlength=len(sites))
        if not species:
            raise InputError(f"{path}: no species is left to fit" + "".join(f". {note}" for note in notes))
        if len(species) * len(sites) > MAX_CELLS:
            raise InputError(f"{path}: species × sites is over the limit of {MAX_CELLS:,}")
        if effort.max(initial=0) > MAX_VISITS:
            raise InputError(
                f"{path}: the site {sites[int(effort.argmax())]!r} has over {MAX_VISITS} visits, the limit"
            )
        who, when, amounts = records

        def marked(chosen: np.ndarray) -> sparse.csr_array:
            entries = np.ones(chosen.sum(), bool), (who[chosen], when[chosen])
            return sparse.csr_array(entries, shape=(len(species), len(log)))

        def by_site(matrix: sparse.csr_array) -> np.ndarray:
            rows, columns = matrix.nonzero()
            cells = rows.astype(np.int64) * len(sites) + log.site[columns]
            return np.bincount(cells, minlength=len(species) * len(sites)).reshape(len(species), len(sites))

        detected, skipped = marked(amounts > 0), marked(np.isnan(amounts)) > marked(~np.isnan(amounts))
        if repeats := int((amounts > 0).sum()) - detected.nnz:
            notes = [*notes, f"Merged {counted(repeats, 'repeated record')} of a species on one visit"]
        counts, visits = by_site(detected), effort - by_site(skipped)
        return cls(tuple(species), tuple(sites), counts, visits, tuple(notes), tuple(sources), log, detected, skipped)

    def history(self, species: int) -> np.ndarray:
        """For each entry of `log`: 1 if the species was detected, 0 if not, NaN if it was not looked for."""
        if self.detected is None or self.skipped is None:
            raise InputError("data.path: a matrix does not tell its visits apart; give a column or a record per visit")
        return np.where(self.skipped[[species]].toarray()[0], np.nan, self.detected[[species]].toarray()[0])

    def site_values(self, name: str) -> np.ndarray | None:
        """A column of the files as a value per site, or None if no file has it. See `Source.values`."""
        for source in self.sources:
            if (column := source.sheet.find(name)) is not None:
                return source.values(column, source.site, len(self.sites), "site")
        return None

    def visit_series(self, name: str) -> np.ndarray | None:
        """Site × label of `log`, from the columns `wind1`, `wind2` and so on for `wind`, or None if there are none."""
        if self.log is None:
            return None
        labels, pattern = self.log.labels, re.compile(rf"{re.escape(squeezed(name))}(\d+)")
        for source in self.sources:
            sheet = source.sheet
            matches = [(pattern.fullmatch(squeezed(title)), column) for column, title in enumerate(sheet.header)]
            series = sorted((int(match[1]), column) for match, column in matches if match)
            if source.visit is not None or not series or sheet.find(name) is not None:
                continue
            if "" in labels:
                raise InputError(f"{sheet.path}: the columns of {name} cannot be matched to visits that have no name")
            if len(series) != len(labels):
                raise InputError(f"{sheet.path}: {len(series)} columns of {name} for {len(labels)} visits")
            # Numbered visits are matched by their numbers, wherever their columns stand.
            numbers = [int(match[1]) for label in labels if (match := re.fullmatch(r"\D*(\d+)\D*", label))]
            if sorted(numbers) == [number for number, _ in series]:
                series.sort(key=lambda one: numbers.index(one[0]))
            return np.column_stack(
                [source.values(column, source.site, len(self.sites), "site") for _, column in series]
            )
        return None

    def visit_values(self, name: str) -> np.ndarray | None:
        """As `site_values`, for each entry of `log`: from a column of records, or from `visit_series`."""
        if (log := self.log) is None:
            return None
        for source in self.sources:
            if source.visit is not None and (column := source.sheet.find(name)) is not None:
                return source.values(column, source.visit, len(log), "visit")
        return None if (table := self.visit_series(name)) is None else table[log.site, log.label]

    def describe(self, with_visits: bool = True) -> str:
        """What was read, a sentence a line."""
        effort = self.visits.max(axis=0)
        species, sites = counted(len(self.species), "species"), counted(len(self.sites), "site")
        found = counted(int(self.counts.sum()), "detection" if with_visits else "presence")
        lines = [f"{species} at {sites}, with {found}"]
        if with_visits:
            fewest, most = effort[effort > 0].min(initial=effort.max()), effort.max()
            each = f"{most} a site" if fewest == most else f"{fewest} to {most} a site"
            lines = [f"{species} at {sites}, with {counted(int(effort.sum()), 'visit')} ({each}) and {found}"]
        lines += [f"Species: {first_few(self.species)}", f"Sites: {first_few(self.sites)}"]
        if with_visits and self.log is not None:
            labels = [self.log.labels[label] for label in pd.unique(self.log.label)[:6]]
            lines.append(f"Visits: {first_few([label for label in labels if label])}")
        for text, names, chosen in (
            ("Never detected", self.species, ~self.counts.any(axis=1)),
            ("Never surveyed", self.sites, effort == 0),
        ):
            if chosen.any():
                lines.append(f"{text} ({chosen.sum():,}): {first_few([names[i] for i in np.flatnonzero(chosen)])}")
        if partial := int((self.visits < effort).sum()):
            lines.append(f"A species was not surveyed on every visit to a site in {counted(partial, 'case')}")
        return sentences([*lines, *self.notes])


def sentences(lines: Sequence[str]) -> str:
    return "\n".join(line if line.endswith(".") else f"{line}." for line in lines)
