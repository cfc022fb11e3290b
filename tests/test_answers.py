"""What reports say, on results whose answer is known."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, toy
from scipy import stats

import harness

pytestmark = pytest.mark.usefixtures("no_figures")


def simulate(parameters, rng, n=100, noise=1, colour="red"):
    return {"y": parameters["mu"] + noise * rng.standard_normal(n)}


def mean(data, rng):
    return {"mu": {"estimate": data["y"].mean(), "se": stats.sem(data["y"])}}


def study(grid, **keys):
    return harness.run(simulator=simulate, fitter=mean, truth={"mu": 0.3}, grid=grid, replicates=400, **keys)


def numbers(pattern, text):
    return [float(group) for group in re.search(pattern.replace("#", r"(-?[\d.]+)"), text).groups()]


def test_an_error_that_falls_is_said_to_fall():
    tone, text, _ = study({"design.n": [400, 25, 100]}).findings[0]
    pattern = r"error \(RMSE\) of mu falls from # at design.n=25, through # at 100, to # at 400"
    assert tone == "answer" and numbers(pattern, text) == pytest.approx([0.2, 0.1, 0.05], rel=4 / 800**0.5 + 0.02)


def test_no_difference_is_claimed_where_there_is_none():
    text = study({"seed": [1, 2, 3, 4]}).findings[0].text
    assert "does not clearly change with seed" in text and "falls" not in text and "rises" not in text


def test_each_axis_of_a_large_grid_gets_a_sentence():
    text = (
        study({"design.n": [25, 100, 400], "design.noise": [1, 2, 3], "design.colour": ["red", "blue"]})
        .findings[0]
        .text
    )
    assert re.search("falls from .* rises from .* does not clearly change with design.colour", text), text


def test_the_headline_measure_can_be_chosen():
    text = study({"design.n": [25, 400]}, headline={"measure": "power"}).findings[0].text
    low, high = numbers("power to tell mu from zero rises from #% at design.n=25, to #%", text)
    assert (low, high) == (pytest.approx(46, abs=4 * 2.5), 100)


def test_the_power_to_find_nothing_is_called_a_false_positive_rate():
    options = {"simulator": simulate, "fitter": mean, "truth": {"mu": 0}, "headline": {"measure": "power"}}
    text = harness.run(replicates=400, **options).findings[0].text
    assert numbers("false-positive rate of the 89% interval of mu is #%", text) == [pytest.approx(11, abs=4 * 1.6)]


def test_the_size_for_80_percent_power_is_named_and_the_methods_follow_the_config(cli):
    status, output = cli("-m", *toy(), "truth.beta_0=0.3", "design.num_pairs=10,40,160", "headline.quantities=beta_0")
    assert status == 0 and "reaches 80% by 160 pairs" in " ".join(output.split())
    assert len([line for line in output.splitlines() if not re.search("fits(,| in| to do)", line)]) <= 24
    methods = re.search('id="methods">(.*)</p>', next(Path("outputs").glob("*/report.html")).read_text())[1]
    for fact in ("400 datasets", "num_pairs = 10, 40, 160", "beta_0 = 0.3", "Normal(mu=0.0, sigma=3.0)", "numpy 2."):
        assert fact in methods
    assert "stops" not in methods and "computed by" not in methods


def test_a_problem_that_undermines_the_answer_comes_before_it():
    def fragile(data, rng):
        return mean(data, rng) if data["y"][0] < 1 else 1 / 0

    results = harness.run(simulator=simulate, fitter=fragile, truth={"mu": 0.3}, replicates=100)
    assert [finding.tone for finding in results.findings[:2]] == ["bad", "answer"]
    assert "ZeroDivisionError" in results._repr_html_()


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        ('parameters["slope"] * RAIN', '-parameters["slope"] * RAIN', "slope"),
        ('parameters["noise"])', 'parameters["noise"] ** 2)', "noise"),
        ('parameters["intercept"] +', '0.5 + parameters["intercept"] +', "intercept"),
    ],
)
def test_a_failure_names_the_variable_and_a_replay_that_works(cli, right, wrong, culprit):
    for source in ROOT.glob("docs/examples/seedlings.*"):
        shutil.copy(source, source.name)
    code = Path("seedlings.py").read_text().replace("tau=noise", "sigma=noise")
    assert right in code
    Path("seedlings.py").write_text(code.replace(right, wrong))
    verdict, where, cause, *_ = harness.run("seedlings", replicates=200).findings
    assert "FAILED" in verdict.text and where.text.startswith(f"The posterior of {culprit} is")
    assert "mismatch of simulator and model" in cause.text and f"treats {culprit}" in cause.text
    assert cli(*shlex.split(cause.command)[3:])[0] == 0


def test_a_failure_that_flagged_fits_explain_points_to_the_sampler():
    def fit(data, rng, built_in):
        draws, is_hard = built_in(data, rng).draws, data["y"].mean() > 0.5
        return harness.Posterior({"beta_0": draws["beta_0"] + 0.3 * is_hard}, flags=("r_hat",) * bool(is_hard))

    findings = harness.run(None, *toy(), fitter=fit, mode="sbc", replicates=600).findings
    text = " ".join(finding.text for finding in findings)
    assert "points to the sampler: without the" in text
    assert numbers("worst where the estimate of beta_0 is # to", text)[0] > 0


def test_a_plan_without_a_fixed_truth_speaks_of_assurance():
    options = {
        "prior": lambda rng: {"mu": rng.normal(0, 0.3)},
        "simulator": simulate,
        "fitter": mean,
        "replicates": 200,
    }
    target = {"key": "design.n", "quantity": "mu", "measure": "power", "value": 0.7}
    answer = harness.plan(target=target, **options)
    assurance = 2 * stats.norm.sf(1.598 / np.sqrt(1 + 0.09 * answer.size))
    assert "an assurance of at least 70%" in answer.findings[0].text and abs(assurance - 0.7) < 4 * np.sqrt(0.21 / 200)
    with pytest.raises(harness.RunError, match=r"No size up to design.n=500 gives an assurance.*near zero"):
        harness.plan(target=target | {"value": 0.99, "max": 500}, **options)
