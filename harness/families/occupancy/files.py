"""A survey file as the occupancy models' dataset."""

import numpy as np

from harness.core.records import Inputs
from harness.errors import InputError
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.settings import SurveyData


def check_community(counts: np.ndarray, visits: np.ndarray, slots: int | None, data: SurveyData) -> None:
    """`slots` is `model.M`, if the model has one."""
    detected = counts.any(axis=1).sum()
    if slots and detected > slots:
        raise InputError(f"model.M: {slots} is below the {detected} species seen in {data.path}")
    if not visits.any():
        raise InputError(f"{data.path}: no site was visited")


def read_community(data: SurveyData, slots: int | None) -> Inputs:
    survey = read_survey(data)
    counts, visits = survey.counts.astype(np.int64), survey.visits.astype(np.int64)
    check_community(counts, visits, slots, data)
    dataset = {"counts": counts, "visits": visits, "effort": visits.max(axis=0), "names": np.array(survey.species)}
    return Inputs(dataset, survey.describe())
