"""A recorded program agrees with the plain graph, in value and gradient."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special

from harness.fitters.pymc.graphs import interpreted
from harness.fitters.pymc.tape.graph import Graph

PLAIN = pytensor.compile.mode.Mode("py", None)
SIZES = np.r_[
    0, 5e-324, 1e-310, 10.0 ** np.arange(-300, 301, 20), 0.34, 0.5, 1, 2, 7.999, 8, 26, 37, 709.7, 745, np.inf
]
ARGUMENTS = np.r_[SIZES, -SIZES, np.nan, np.random.default_rng(0).standard_t(2, 3000) * 3]
FUNCTIONS = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, np.reciprocal),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "sigmoid": (special.expit, lambda x: special.expit(x) * (1 - special.expit(x))),
    "softplus": (special.softplus, special.expit),
    "log1mexp": (lambda x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))), None),
    "tanh": (np.tanh, None),
    "gammaln": (lambda x: np.where(x == -np.inf, np.inf, special.gammaln(x)), special.psi),
    "erf": (special.erf, lambda x: 2 / np.sqrt(np.pi) * np.exp(-x * x)),
    "erfc": (special.erfc, lambda x: -2 / np.sqrt(np.pi) * np.exp(-x * x)),
    "erfcx": (special.erfcx, None),
    "sin": (np.sin, np.cos),
    "sign": (np.sign, None),
}


def recorded(inputs, outputs, values):
    program = Graph(inputs, outputs).link([value.shape for value in values])
    return [result[0] for result in program(np.concatenate([value.ravel() for value in values])[None])], program


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_functions_hold_at_extreme_arguments(name):
    x = pt.dvector()
    y = getattr(pt, name)(x)
    # SciPy's gammaln overflows at subnormal numbers, where the true value is about 740.
    arguments = ARGUMENTS[~((abs(ARGUMENTS) > 0) & (abs(ARGUMENTS) < 1e-305))] if name == "gammaln" else ARGUMENTS
    found, program = recorded([x], [y, pt.grad(y.sum(), x)], [arguments])
    assert not program.calls_python
    near_roots = 1e-13 if name == "gammaln" else 1e-307
    with np.errstate(all="ignore"):
        value, slope = FUNCTIONS[name]
        np.testing.assert_allclose(found[0], value(arguments), rtol=1e-12, atol=near_roots)
        if slope:
            np.testing.assert_allclose(found[1], slope(arguments), rtol=1e-11, atol=1e-13)
        else:
            usual = (abs(arguments) > 0.01) & (abs(arguments) < 5) & np.isfinite(found[0])
            differences = (value(arguments + 1e-7) - value(arguments - 1e-7)) / 2e-7
            np.testing.assert_allclose(found[1][usual], differences[usual], rtol=1e-5, atol=1e-7)


def test_powers_hold_at_extreme_arguments():
    special_values = [0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-200, 1e200, -1e200, 30.3, np.inf, -np.inf, np.nan]
    bases, degrees = (grid.ravel() for grid in np.meshgrid(special_values, special_values))
    base, degree = pt.dvectors(2)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            recorded([base, degree], [base**degree], [bases, degrees])[0][0], bases**degrees, 1e-12
        )


def random_step(a, rng):
    """One array operation of a matrix, which gives a matrix."""
    rows, columns = a.type.shape
    groups = rng.integers(rows, size=rng.choice([3, 40]))
    data = pytensor.shared(rng.integers(3, size=(rows, columns)).astype(float), shape=(rows, columns))
    weights = rng.normal(size=(columns, rng.choice([1, 2, 20]))) * (rng.random((columns, 1)) < rng.choice([0.1, 1]))
    steps = [
        lambda: a[groups],
        lambda: a[np.sort(groups)] * a[0],
        lambda: a.T[::-1],
        lambda: a * data + pt.sigmoid(-a),
        lambda: pt.switch(data > 0, pt.softplus(a), pt.softplus(-a)),
        lambda: pt.switch(a > 0.1, a**3, abs(a)) / (1 + a**2),
        lambda: a @ weights,
        lambda: pt.tanh(a.T @ a),
        lambda: a.cumsum(axis=int(rng.integers(2))),
        lambda: a - a.mean(axis=int(rng.integers(2)), keepdims=True) * a.sum(),
        lambda: a[groups].inc(pt.cos(a[groups[::-1]])),
        lambda: a[:, 0].set(a[:, -1] ** 2),
        lambda: pt.concatenate([a, data, pt.zeros_like(a)], axis=int(rng.integers(2))),
        lambda: pt.special.log_softmax(a, axis=int(rng.integers(2))),
        lambda: pt.logsumexp(a, axis=0, keepdims=True) + pt.sin(a).prod(axis=1, keepdims=True),
        lambda: pt.clip(a, -0.3, 0.8) + (a > 0).any(axis=0) + (a > -1).all(axis=1)[:, None],
        lambda: a.reshape((columns, rows)),
    ]
    return steps[rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(30))
@interpreted()
def test_random_graphs_of_arrays(seed):
    rng = np.random.default_rng(seed)
    value = rng.normal(size=rng.choice([2, 5, 19], 2))
    x = y = pt.tensor(shape=value.shape)
    for _ in range(4):
        y = random_step(y, rng)
        y = pt.specify_shape(y, pytensor.function([x], y, mode=PLAIN)(value).shape)
    outputs = [y, pt.grad(pt.sin(y).sum(), x)]
    expected = pytensor.function([x], outputs, mode=PLAIN)(value)
    for found, plain in zip(recorded([x], outputs, [value])[0], expected, strict=True):
        np.testing.assert_allclose(found, plain, rtol=1e-8, atol=1e-9 * (1 + abs(plain).max()))


def test_indices_may_depend_on_the_inputs():
    table, index = pt.dmatrix(), pt.lvector()
    values = np.arange(12.0).reshape(3, 4), np.array([2, -1, 0, 1, 1])
    found, program = recorded([table, index], [table[index], table[:, index], table[index, index[::-1]]], values)
    expected = values[0][values[1]], values[0][:, values[1]], values[0][values[1], values[1][::-1]]
    assert not program.calls_python and all(map(np.array_equal, found, expected, strict=True))


def test_repeated_rows_and_work_on_the_data_cost_nothing():
    def work(rows):
        rng, effects = np.random.default_rng(0), pt.dvector()
        group, counts = pytensor.shared(rng.integers(5, size=rows)), pytensor.shared(rng.integers(3, size=rows))
        total = (counts * effects[group] - pt.exp(effects[group]) - pt.gammaln(counts + 1)).sum()
        return recorded([effects], [total, pt.grad(total, effects)], [np.zeros(5)])[1].work

    assert work(10_000) == work(1000) < 300


def test_an_error_in_a_foreign_operation_reaches_the_caller():
    @pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
    def doubled(x):
        if x[0] < 0:
            raise KeyboardInterrupt
        return 2 * x

    x = pt.dvector()
    found, program = recorded([x], [doubled(pt.exp(x) - 1) + 1], [np.ones(2)])
    np.testing.assert_allclose(found[0], 2 * np.e - 1)
    with pytest.raises(KeyboardInterrupt):
        program(-np.ones((1, 2)))
