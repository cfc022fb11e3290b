"""NumPyro's NUTS, compiled once for all datasets of one shape."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from numpyro.infer import NUTS

from harness.core.records import Arrays, Posterior
from harness.fitters.chains import Chains, Run, sample_chains
from harness.fitters.settings import ChainSettings

_BLOCK = 100  # steps to a call, so that one compiled loop serves chains of any length


class Sampler:
    def __init__(self, model: Callable[[Arrays], None], parameters: list[str]) -> None:
        """`model(data)` runs the user's model, given the data."""
        self._model, self._parameters, self._compiled = model, parameters, cache(self._compile)

    def _compile(self, tune: int, target_accept: float) -> tuple[Any, Any]:
        kernel = NUTS(self._model, target_accept_prob=target_accept)

        def step(data: Arrays, state: Any, _: None) -> tuple[Any, Any]:
            state = kernel.sample(state, (data,), {})
            return state, (kernel.postprocess_fn((data,), {})(state.z), state.diverging)

        start = jax.jit(lambda key, data: kernel.init(key, tune, model_args=(data,), model_kwargs={}))
        return start, jax.jit(lambda state, data: jax.lax.scan(partial(step, data), state, length=_BLOCK))

    def _run(self, data: Arrays, run: Run) -> Chains:
        tune = -(-run.tune // _BLOCK) * _BLOCK
        start, advance = self._compiled(tune, run.target_accept)
        chains = []
        for key in jax.random.split(jax.random.key(run.seed), run.chains):
            state, blocks = start(key, data), []
            for _ in range(0, tune + run.draws, _BLOCK):
                state, block = advance(state, data)
                blocks.append(block)
            chains.append(jax.tree.map(lambda *parts: np.concatenate(parts)[tune : tune + run.draws], *blocks))
        draws, diverging = jax.tree.map(lambda *parts: np.stack(parts), *chains)
        return Chains(draws, int(diverging.sum()))

    def fit(self, settings: ChainSettings, data: Arrays, rng: np.random.Generator) -> Posterior:
        with jax.enable_x64(True):
            return sample_chains(partial(self._run, jax.device_put(data)), self._parameters, settings, rng, "numpyro")
