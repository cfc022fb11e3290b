"""Read a survey in whichever layout its keys, or its columns, show."""

from harness.errors import InputError
from harness.families.surveys.ebird import is_ebird, read_ebird
from harness.families.surveys.marks import classify
from harness.families.surveys.matrix import read_matrix
from harness.families.surveys.records import read_records
from harness.families.surveys.roles import site_candidates, species_column, without_dropped
from harness.families.surveys.settings import SurveyData
from harness.families.surveys.sheets import Sheet, read_sheet
from harness.families.surveys.survey import Survey
from harness.families.surveys.wide import read_visit_columns, read_visit_rows
from harness.families.surveys.words import first_few

_COMMON = {"sheet", "header", "drop", "keep", "columns.species", "columns.site"}
_MARKS = {"gaps", "unsurveyed"}
_RECORDS = _MARKS | {"visits", "dates", "threshold", "columns.detected", "columns.confidence"}
_TIMED = {"window", "columns.time", "deployments", "min_effort", "columns.start", "columns.end"}


def _allow(data: SurveyData, keys: set[str], layout: str) -> None:
    for key in data.given():
        if key not in keys | _COMMON:
            raise InputError(f"data.{key}: has no effect, because {data.path} is read as {layout}")


def _lists_records(sheet: Sheet, data: SurveyData) -> bool:
    """Whether it has a column of species, in which names repeat, and another for the site or the recording."""
    if data.rows or (column := species_column(sheet, data)) is None:
        return False
    has_site = site_candidates(sheet) or data.columns.site or sheet.find("confidence") is not None
    repeats = len(sheet.distinct(column)[1]) < len(sheet) or sheet.find("visit", "timestamp") is not None
    return bool(has_site and repeats and classify(sheet, [column], data).unreadable.any())


def _read(sheet: Sheet, data: SurveyData, needs_visits: bool) -> Survey:
    if data.visit_columns:
        _allow(data, _MARKS | {"visit_columns"}, "a column per visit")
        return read_visit_columns(sheet, data)
    if data.rows == "visits":
        _allow(data, _MARKS | {"rows", "visits", "dates", "columns.visit"}, "a row per visit")
        return read_visit_rows(sheet, data)
    if is_ebird(sheet, data):
        _allow(
            data,
            {"visits", "window", "dates", "columns.time", "columns.visit", "columns.detected"},
            "an eBird download",
        )
        return read_ebird(sheet, data)
    if data.window or data.columns.visit:
        _allow(data, _RECORDS | (_TIMED if data.window else {"columns.visit"}), "records")
        return read_records(sheet, data, needs_visits)
    if _lists_records(sheet, data):
        if needs_visits:
            raise InputError(
                f"{sheet.path}: has the columns {first_few(sheet.header, 12)}, so it is not a matrix. Set "
                "data.columns.visit if a column names the visit, data.visit_columns if each visit has a column, "
                "or data.window to cut timed records into visits"
            )
        _allow(data, _RECORDS - {"visits"}, "a list of species by site")
        return read_records(sheet, data, needs_visits)
    if data.header is False:
        raise InputError("data.header: a matrix needs one; for a column per visit, set data.visit_columns")
    _allow(data, _MARKS | {"rows"} | ({"visits"} if needs_visits else set()), "a matrix")
    return read_matrix(sheet, data, needs_visits)


def read_survey(data: SurveyData, needs_visits: bool = True) -> Survey:
    """Without `needs_visits`, only presence at a site is wanted, and a file need not show its effort."""
    sheet = read_sheet(data.path or "", "data.path", data.sheet, data.header is not False)
    try:
        return _read(without_dropped(sheet, data), data, needs_visits)
    except InputError as error:
        if sheet.separator:
            raise
        raise InputError(f"{error}. {sheet.notes[0]}") from error  # the survey may be on another sheet
