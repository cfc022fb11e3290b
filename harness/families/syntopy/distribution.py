"""Fisher's noncentral hypergeometric distribution, for any PyMC model."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from harness.families.syntopy.fisher import elementwise_log_pmf, elementwise_quantile
from harness.fitters.pymc.kernel_op import KernelOp


def _elementwise(kernel: Any, *columns: Any) -> Any:
    floats = [pt.as_tensor(column).astype("float64") for column in columns]
    return KernelOp(kernel).apply(pt.stack(pt.broadcast_arrays(*floats), axis=-1))[..., 0]


class FisherRV(SymbolicRandomVariable):
    name = "fisher_noncentral_hypergeometric"
    extended_signature = "[rng],[size],(),(),(),()->[rng],()"
    _print_name = ("FisherNoncentralHypergeometric", "\\operatorname{FisherNoncentralHypergeometric}")

    @classmethod
    def rv_op(cls, log_odds: Any, m1: Any, m2: Any, n: Any, *, size: Any = None, rng: Any = None) -> Any:
        parameters = [pt.as_tensor(value) for value in (log_odds, m1, m2, n)]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*parameters, ndims_params=cls.ndims_params)
        next_rng, uniform = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
        draws = _elementwise(elementwise_quantile, parameters[0], uniform, *parameters[1:]).astype("int64")
        return cls(inputs=[rng, size, *parameters], outputs=[next_rng, draws])(rng, size, *parameters)


class FisherNoncentralHypergeometric(Discrete):
    """The number of sites that two species share, given how many each holds.

    P(k) is proportional to C(m1, k) C(N - m1, m2 - k) exp(k log_odds), for k from
    max(0, m1 + m2 - N) to min(m1, m2).

    Parameters
    ----------
    log_odds : the log odds ratio; 0 means independence
    m1, m2 : the number of sites that each species holds
    N : the number of sites
    """

    rv_type = FisherRV
    rv_op = FisherRV.rv_op

    @classmethod
    def dist(cls, log_odds: Any, m1: Any, m2: Any, N: Any, **kwargs: Any) -> Any:
        margins = [pt.as_tensor(value).astype("int64") for value in (m1, m2, N)]
        return super().dist([floatX(pt.as_tensor(log_odds)), *margins], **kwargs)

    def support_point(rv: Any, size: Any, log_odds: Any, m1: Any, m2: Any, N: Any) -> Any:
        median = _elementwise(elementwise_quantile, log_odds, 0.5, m1, m2, N).astype("int64")
        return median if rv_size_is_none(size) else pt.full(size, median)

    def logp(value: Any, log_odds: Any, m1: Any, m2: Any, N: Any) -> Any:
        log_pmf = _elementwise(elementwise_log_pmf, log_odds, value, m1, m2, N)
        return check_parameters(log_pmf, m1 >= 0, m2 >= 0, m1 <= N, m2 <= N, msg="0 <= m1, m2 <= N")
