"""No survey, however it is laid out and saved, reads as another."""

import re

import numpy as np
import pytest
from surveys import LAYOUTS, RandomSurvey, cells, save

from harness import InputError
from harness.families.surveys.layouts import read_survey
from harness.families.surveys.settings import SurveyData

# A refusal must ask for a key that was withheld.
ASKS = {
    "as_matrix": "data.(rows|gaps|keep)",
    "as_one_species": "data.(header|gaps)",
    "as_every_visit": "data.(columns.detected|visits=listed)",
    "as_timed": "data.dates",
    "as_visit_rows": "data.keep",
}


def outcome(layout, seed):
    rng = np.random.default_rng(seed)
    truth = RandomSurvey(rng)
    tables, keys = getattr(truth, layout)()
    main, *others = (save(table, stem, rng) for table, stem in zip(tables, ("main", "second"), strict=False))
    keys = {key: others[0] if value == "second" else value for key, value in keys.items()}
    try:
        survey = read_survey(SurveyData(path=main, **keys))
    except InputError as error:
        assert layout in ASKS and re.search(ASKS[layout], str(error)), (seed, str(error))
        return "asked"
    assert cells(survey) == truth.cells(), seed
    return "read"


@pytest.mark.parametrize("seeds", [20, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_survey_reads_back_or_is_asked_about(layout, seeds):
    outcomes = [outcome(layout, seed) for seed in range(seeds)]
    assert outcomes.count("read") >= seeds / 4
