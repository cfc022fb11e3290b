"""One replicate: draw a truth, simulate, fit and score."""

import contextlib
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pytensor
from filelock import FileLock

from harness.core.protocols import Arrays, Compiling, Engine, Family, Posterior, Values
from harness.core.schema import EngineSettings
from harness.runs.jobs import Job, short_hash
from harness.runs.records import Record
from harness.scoring import scores
from harness.scoring.scores import COLUMN, RANK_DRAWS, thinned
from harness.user_code.sources import search_first

MAX_DATASETS = 100_000
SIMULATE, FIT, DERIVE, PILOT, CHECK = range(5)
_engines: OrderedDict[Hashable, Engine] = OrderedDict()


def stream(seed: int, replicate: int, purpose: int) -> np.random.Generator:
    """Each step of each replicate has a generator of its own, so none can disturb another."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(replicate, purpose)))


def take(draws: Arrays, index: Any) -> Arrays:
    return {name: value[index] for name, value in draws.items()}


def size_of(draws: Arrays) -> int:
    return len(next(iter(draws.values())))


@dataclass(frozen=True)
class Simulation:
    dataset: Arrays
    truth: Values
    datasets_drawn: int


class Replicator:
    """Runs the replicates of one cell. Compiled models are shared by all cells in the process."""

    def __init__(self, job: Job, pause_clock: Any = contextlib.nullcontext) -> None:
        self.job, self.cell = job, job.cell
        search_first(job.imports)
        self.family: Family[Any] = job.plugin("family")(job.cell, job.inputs)
        self._sampler, self._pause_clock = job.plugin("sampler"), pause_clock

    def _truths(self, rng: np.random.Generator) -> Iterator[Values]:
        cell, batch = self.cell, 1
        while True:
            if cell.mode == "sbc":
                drawn = self.family.draw_prior(batch, rng)
                yield from (take(drawn, index) for index in range(batch))
                batch = min(8 * batch, 256)
            else:
                pilot = self.job.inputs.get("pilot")
                drawn = take(pilot, rng.integers(size_of(pilot))) if pilot else {}
                yield drawn if cell.calibrates else drawn | cell.truth

    def simulate(self, replicate: int) -> Simulation:
        rng = stream(self.cell.seed, replicate, SIMULATE)
        for drawn, parameters in zip(range(1, MAX_DATASETS + 1), self._truths(rng), strict=False):
            dataset, truth = self.family.simulate(parameters, rng)
            if self.family.keeps(dataset):
                if self.cell.mode == "posterior_sbc" and self.family.real is not None:
                    dataset = self.family.join(dataset, self.family.real)
                return Simulation(dataset, truth, drawn)
        raise ValueError(f"the rule for keeping datasets refused {MAX_DATASETS:,} in a row")

    def _guard(self, key: Hashable) -> Compiling:
        @contextlib.contextmanager
        def compiling(step: str) -> Iterator[None]:
            # The first compilation fills Numba's disk cache, which concurrent writers can corrupt.
            folder = Path(pytensor.config.base_compiledir) / "numba" / "harness"
            folder.mkdir(parents=True, exist_ok=True)
            done = folder / short_hash([key, step])
            with self._pause_clock():
                if not done.exists():
                    with FileLock(folder / "lock"):
                        if not done.exists():
                            yield
                            done.touch()
                            return
                yield

        return compiling

    def fit(self, dataset: Arrays, settings: EngineSettings, rng: np.random.Generator) -> Posterior:
        arrays, identity = self.family.arrays(dataset), self.job.identity
        key = (
            *(identity.get(name) for name in ("model.family", "engine.sampler", "harness code", "model code")),
            self.family.structure(dataset),
        )
        if key not in _engines:
            with self._pause_clock():
                _engines[key] = self._sampler(self.family.build(dataset), self._guard(key), self.family.one_mode)
            if len(_engines) > 32:
                _engines.popitem(last=False)
        _engines.move_to_end(key)
        return _engines[key].sample(arrays, settings, rng)

    def fit_replicate(self, replicate: int, dataset: Arrays) -> Posterior:
        return self.fit(dataset, self.cell.engine, stream(self.cell.seed, replicate, FIT))

    @cached_property
    def _prior_variances(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        try:
            draws = self.family.draw_prior(2000, stream(0, 0, CHECK))
        except NotImplementedError:  # an improper prior, which leaves contraction undefined
            return {}
        found = {name: scores.prior_variance(value.reshape(len(value), -1)) for name, value in draws.items()}
        return {name: (variance, error) for name, (variance, error) in found.items() if variance.all()}

    def run(self, replicate: int) -> Record:
        simulation = self.simulate(replicate)
        dataset, truth, family = simulation.dataset, simulation.truth, self.family
        posterior = self.fit_replicate(replicate, dataset)
        rng = stream(self.cell.seed, replicate, DERIVE)
        quantities = dict(family.quantities(posterior.draws, dataset, rng))
        limit = family.ranked_elements if self.cell.calibrates else None
        count = RANK_DRAWS if self.cell.calibrates else self.cell.engine.target_ess
        few = take(posterior.draws, thinned(size_of(posterior.draws), count))
        effects = family.effects(few, dataset, rng, limit)
        if self.cell.calibrates:
            for values in (truth, quantities, effects):
                if "log_likelihood" in values:  # the model has a quantity of that name
                    values["model.log_likelihood"] = values.pop("log_likelihood")
            # One batch, so that the truth and the draws share any quadrature error.
            both = {name: np.concatenate([[truth[name]], value]) for name, value in few.items() if name in truth}
            log_likelihood = family.log_likelihood(both, dataset)
            truth = truth | {"log_likelihood": log_likelihood[0]}
            effects = effects | {"log_likelihood": log_likelihood[1:]}
        names, table = self._score([quantities, effects], truth, posterior, limit, rng)
        return Record(
            replicate,
            "ok",
            engine=posterior.engine,
            flags=", ".join(posterior.flags),
            advice="\n".join(family.advice(quantities, dataset)),
            datasets_drawn=simulation.datasets_drawn,
            facts=family.facts(dataset, truth),
            quantities=names,
            scores=table,
        )

    def _require_numbers(self, name: str, draws: np.ndarray, truth: np.ndarray) -> None:
        """A fit that cannot be scored must count as failed. Infinity can be ranked, but not averaged."""
        for part, values in (("truth", truth.astype(float)), ("posterior", draws)):
            if np.isnan(values).any() or (np.isinf(values).any() and not self.cell.calibrates):
                raise ValueError(f"the {part} of {name} holds NaN or infinity")

    def _score(
        self, groups: list[Arrays], truth: Values, posterior: Posterior, limit: int | None, rng: np.random.Generator
    ) -> tuple[list[str], np.ndarray]:
        """Calibration gives a row to each of a vector's first `limit` elements; recovery, one to the vector."""
        names, rows = [], []
        on_boundary = self.family.on_boundary(truth)
        for group in groups:
            known = {name: value for name, value in group.items() if name in truth and value.size}
            if not known:
                continue
            blocks = [value.reshape(len(value), -1)[:, :limit].T for value in known.values()]
            true_blocks = [np.ravel(truth[name])[:limit] for name in known]
            # In posterior_sbc, a vector goes on past the simulated rows to the real ones.
            blocks = [block[: len(true)] for block, true in zip(blocks, true_blocks, strict=True)]
            draws, true = np.concatenate(blocks), np.concatenate(true_blocks).astype(float)
            table, start = scores.score(draws, true), 0
            if not np.isfinite(table[:, COLUMN["error"]].sum()):
                for name, block, true_block in zip(known, blocks, true_blocks, strict=True):
                    self._require_numbers(name, block, true_block)
            if self.cell.calibrates or len(table) <= len(known):
                table[:, COLUMN["rank"]] = scores.ranks(draws, true, rng)
            for (name, value), block in zip(known.items(), blocks, strict=True):
                own, start = table[start : start + len(block)], start + len(block)
                own[:, COLUMN["ess"]] = posterior.ess.get(name, np.nan)
                if name in self._prior_variances:
                    prior, error = (part[: len(own)] for part in self._prior_variances[name])
                    left = own[:, COLUMN["variance"]] / prior
                    own[:, COLUMN["contraction"]], own[:, COLUMN["contraction_error"]] = 1 - left, left * error / prior
                if name in on_boundary:
                    own[:, scores.COVERAGE] = np.nan
                if name in self.family.unsigned or name == "log_likelihood":
                    own[:, scores.SIGNED] = np.nan
                if len(own) and (value.ndim == 1 or not limit):
                    names.append(name)
                    rows.append(own[0] if value.ndim == 1 else scores.pool(own))
                if value.ndim > 1 and (limit or name in self.family.itemised):
                    own = own[: self.family.ranked_elements]
                    places = np.transpose(np.unravel_index(np.arange(len(own)), value.shape[1:]))
                    names += [f"{name}[{','.join(map(str, place))}]" for place in places]
                    rows += list(own)
        return names, np.array(rows)
