"""The distribution behind the syntopy models, for use in any PyMC model."""

from harness.families.syntopy.distribution import FisherNoncentralHypergeometric

__all__ = ["FisherNoncentralHypergeometric"]
