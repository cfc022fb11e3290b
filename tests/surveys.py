"""Random surveys, written in every layout and saved in every form."""

import csv
import io
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl

from harness.config.study import compose_study
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.settings import SurveyData

BIRDS = ["Turdus merula", "Pouillot véloce", "Cetti's Warbler", "OVEN", "Tit, Long-tailed", "wren", "Strix aluco"]
PLACES = [
    ["Oakwood", "Heath", "Große Wiese", "Marsh, east", "Brook", "Fen", "Ridge"],
    [f"P{number}" for number in range(1, 8)],
    [str(number) for number in range(1, 8)],
]
OPENING = datetime(2024, 5, 8)


def load(model, path, **data):
    """The dataset that a fit would get."""
    return compose_study({"model": model, "data": {"path": str(path)} | data}).points[0].cell.load_inputs().dataset


def read(text, needs_visits=True, **keys):
    Path("data.csv").write_text(text, encoding="utf-8")
    return read_survey(SurveyData(path="data.csv", **keys), needs_visits)


def cells(survey):
    """Detections and visits by the names of species and site."""
    return {
        (species, site): (int(survey.counts[i, j]), int(survey.visits[i, j]))
        for i, species in enumerate(survey.species)
        for j, site in enumerate(survey.sites)
    }


def pick(rng, options):
    return options[rng.integers(len(options))]


class RandomSurvey:
    """Each `as_` method gives the tables of one layout, the main one first, and the keys that describe it."""

    def __init__(self, rng):
        self.rng = rng
        self.species = rng.permutation(BIRDS)[: rng.integers(1, 7)].tolist()
        self.sites = pick(rng, PLACES)[: rng.integers(3, 8)]
        self.effort = rng.integers(2, 6, len(self.sites))
        made = np.arange(self.effort.max()) < self.effort[:, None]
        self.seen = (rng.random((len(self.species), *made.shape)) < 0.4) & made
        self.seen[:, 0, 0] = True  # records cannot show a species that was never found
        self.visits = [(j, k) for j, k in np.argwhere(made).tolist()]
        self.effort_table = [["site", "visits"], *zip(self.sites, self.effort.tolist(), strict=True)]

    def cells(self):
        return {
            (species, site): (int(self.seen[i, j].sum()), int(self.effort[j]))
            for i, species in enumerate(self.species)
            for j, site in enumerate(self.sites)
        }

    def _sightings(self):
        found = np.argwhere(self.seen)
        return self.rng.permutation(np.repeat(found, self.rng.integers(1, 3, len(found)), axis=0)).tolist()

    def _history(self, i, j, gap):
        return [int(seen) if k < self.effort[j] else gap for k, seen in enumerate(self.seen[i, j])]

    def _titles(self, stem):
        return [f"{stem}{k + 1}" for k in range(self.effort.max())]

    def as_matrix(self):
        rows, zero = pick(self.rng, ["species", "sites"]), pick(self.rng, [0, 0, "", "-", "."])
        counts, down, across = self.seen.sum(axis=2), self.species, self.sites
        if rows == "sites":
            counts, down, across = counts.T, across, down
        corner = pick(self.rng, ["", "name", "species" if rows == "species" else "Plot"])
        body = [[name, *(int(count) or zero for count in row)] for name, row in zip(down, counts, strict=True)]
        keys = {"visits": "second", "rows": pick(self.rng, [rows, None]), "gaps": pick(self.rng, ["absent", None])}
        return [[[corner, *across], *body], self.effort_table], keys

    def as_visit_columns(self):
        gap = pick(self.rng, ["NA", "", "-"])
        body = [
            [species, site, 0.5 + j, *self._history(i, j, gap)]
            for i, species in enumerate(self.species)
            for j, site in enumerate(self.sites)
        ]
        return [[["species", "site", "forest", *self._titles("v")], *body]], {"visit_columns": "v*"}

    def as_one_species(self):
        self.species, self.seen, gap = ["main"], self.seen[:1], pick(self.rng, ["NA", "-", "."])
        table = [[pick(self.rng, ["site", "", "Station"]), *self._titles("y.")]]
        table += [[site, *self._history(0, j, gap)] for j, site in enumerate(self.sites)]
        if self.rng.random() < 0.4:
            table, self.sites = [row[1:] for row in table], [str(j + 1) for j in range(len(self.sites))]
        if self.rng.random() < 0.5:
            return [table[1:]], {"visit_columns": "*", "header": pick(self.rng, [False, False, None])}
        return [table], {"visit_columns": pick(self.rng, ["y.*", "*"])}

    def as_visit_rows(self):
        body = [[self.sites[j], k + 1, *(2 * self.seen[:, j, k]).tolist()] for j, k in self.visits]
        return [[["site", "round", *self.species], *body]], {"rows": "visits", "columns": {"visit": "round"}}

    def as_every_visit(self):
        body = [
            [species, self.sites[j], k + 1, int(self.seen[i, j, k])]
            for i, species in enumerate(self.species)
            for j, k in self.visits
        ]
        columns = {"visit": "visit", "detected": pick(self.rng, ["found", "found", "found", None])}
        return [[["species", "site", "visit", "found"], *body]], {"columns": columns}

    def as_sightings(self):
        body = [[self.sites[j], k + 1, self.species[i], pick(self.rng, [1, 2, "X"])] for i, j, k in self._sightings()]
        keys = {"columns": {"visit": "visit", "detected": pick(self.rng, ["count", None])}, "visits": "second"}
        if self.rng.random() < 0.5:
            nobody, keys["visits"] = pick(self.rng, ["NA", "none", ""]), "listed"
            body += [[self.sites[j], k + 1, nobody, ""] for j, k in self.visits if not self.seen[:, j, k].any()]
        return [[["site", "visit", "species", "count"], *body], self.effort_table], keys

    def as_timed(self):
        form = pick(self.rng, ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%Y:%m:%d"])
        clock = pick(self.rng, [" %H:%M:%S", " %I:%M %p", "T%H:%M:%S+02:00"])

        def when(j, days, form):
            return (OPENING + timedelta(j + days)).strftime(form)

        body = [
            [self.sites[j], self.species[i], when(j, 7 * k + 6.99 * self.rng.random(), form + clock), 0.9]
            for i, j, k in self._sightings()
        ]
        body += [[self.sites[j], self.species[0], when(j, 7 * k + 1, form + clock), 0.25] for j, k in self.visits[::3]]
        spells = [
            [site, when(j, 0, form), when(j, 7 * int(self.effort[j]) - 1, form)] for j, site in enumerate(self.sites)
        ]
        tables = [[["Station", "Species", "DateTimeOriginal", "Confidence"], *body]]
        tables.append([["Station", "Setup_date", "Retrieval_date"], *spells])
        dates = pick(self.rng, [None, "mdy" if form.startswith("%m") else "dmy"])
        return tables, {"window": "7d", "deployments": "second", "threshold": 0.5, "dates": dates}

    def as_ebird(self):
        shared = ["LOCALITY ID", "OBSERVATION DATE", "SAMPLING EVENT IDENTIFIER", "ALL SPECIES REPORTED"]

        def checklist(j, k, complete=1):
            return [self.sites[j], f"2024-05-{k + 1:02}", f"S{j}{k}", complete]

        body = [[self.species[i], pick(self.rng, [3, "X"]), *checklist(j, k)] for i, j, k in self._sightings()]
        body += [[self.species[0], 1, *checklist(1, 9, 0)], ["Larus sp.", 1, *checklist(0, 0)]]
        events = [shared, checklist(1, 9, 0), *(checklist(j, k) for j, k in self.visits)]
        return [[["SCIENTIFIC NAME", "OBSERVATION COUNT", *shared], *body], events], {"visits": "second"}


LAYOUTS = [name for name in vars(RandomSurvey) if name.startswith("as_")]


def save(table, stem, rng):
    """Write a table as someone might, and give the file's name."""
    width = len(table[0])
    title = pick(rng, [[], [], [["Survey of 2024"]], [["Birds, by visit", *[""] * (width - 1)], [""] * width]])
    table = [*title, *map(list, table), *[[""] * width] * rng.integers(3)]
    if rng.random() < 0.2:
        book = openpyxl.Workbook()
        for row in table:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(f"{stem}.xlsx")
        return f"{stem}.xlsx"
    separator, text = pick(rng, ",,;\t|"), io.StringIO()
    if separator == ";":
        table = [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in table]
    quoting, newline = pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]), pick(rng, ["\n", "\r\n", "\r"])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline).writerows(table)
    Path(f"{stem}.csv").write_bytes(text.getvalue().encode(pick(rng, ["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return f"{stem}.csv"
