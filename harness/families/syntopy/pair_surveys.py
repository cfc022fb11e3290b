"""A survey with repeat visits, cut into the pairs that a second table lists."""

import numpy as np

from harness.core.records import Arrays, Inputs
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.roles import match_names, named_columns
from harness.families.surveys.settings import MAX_VISITS
from harness.families.surveys.sheets import read_beside, read_sheet
from harness.families.surveys.survey import Survey, sentences
from harness.families.surveys.words import counted, first_few
from harness.families.syntopy.datasets import visit_dataset
from harness.families.syntopy.files import describe_tables, named_pairs, read_design, species_of_pairs
from harness.families.syntopy.settings import SyntopyData


def _count(survey: Survey, pairs: np.ndarray) -> Arrays:
    """A site counts for a pair if both species were looked for there."""
    efforts, tallies, detections = [], [], []
    for pair in pairs:
        sites = (survey.visits[pair] > 0).all(axis=0)
        visits, counts = (values[pair][:, sites].astype(np.int64) for values in (survey.visits, survey.counts))
        effort, group = np.unique(visits[0] * (MAX_VISITS + 1) + visits[1], return_inverse=True)
        cell = 2 * (counts[0] == 0) + (counts[1] == 0)
        efforts.append(np.column_stack(np.divmod(effort, MAX_VISITS + 1)))
        tallies.append(np.bincount(4 * group + cell, minlength=4 * len(effort)).reshape(-1, 4))
        detections.append(counts.sum(axis=1))
    most = max(1, *map(len, efforts))
    visits, cells = (
        np.array([np.pad(own, ((0, most - len(own)), (0, 0))) for own in part]) for part in (efforts, tallies)
    )
    return visit_dataset(visits, cells, np.array(detections))


def read_listed_pairs(data: SyntopyData) -> Inputs:
    survey = read_survey(data)
    main = survey.sources[0].sheet if survey.sources else read_sheet(data.path or "", "data.path", data.sheet)
    sheet = read_beside(main, data.pairs_path or "", "data.pairs_path")
    columns = named_columns(sheet, data.columns.pair or ["sp1", "sp2"], "pair")
    listed, names = species_of_pairs(sheet, columns)
    place = match_names(names, survey.species)
    sheet.refuse(place[listed] < 0, columns, "{} is not among the survey's species: " + first_few(survey.species))
    pairs = place[listed]
    sheet.refuse(pairs[:, 0] == pairs[:, 1], columns[1:], "{} is paired with itself")
    is_repeat = np.ones(len(pairs), bool)
    is_repeat[np.unique(np.sort(pairs), axis=0, return_index=True)[1]] = False
    sheet.refuse(is_repeat, columns[1:], "the pair with {} is listed twice, so its sites would count twice")
    presence = np.where(survey.visits[place] > 0, survey.counts[place] > 0, -1).astype(np.int8)
    dataset = _count(survey, pairs) | named_pairs(listed, names)
    dataset |= {"design": read_design(sheet, data)[0], "presence": presence}
    read = f"{describe_tables(dataset['routes'], 'pair')}, made of {counted(len(names), 'species')}"
    predictors = f"Predictors: {', '.join(data.predictor_names) or 'none'}"
    return Inputs(dataset, sentences([survey.describe(), read, predictors, *sheet.notes]))
