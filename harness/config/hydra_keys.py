"""Hydra's own keys, as the harness's. A multirun is one study, whose replicates joblib already runs in parallel."""

from harness.config.overrides import Settings, flatten
from harness.errors import InputError

_MEANINGS = {"hydra.run.dir": "output", "hydra.sweep.dir": "output", "hydra.launcher.n_jobs": "n_jobs"}
_LAUNCHERS = {"joblib": {}, "basic": {"n_jobs": 1}}


def without_hydra_keys(settings: Settings, is_multirun: bool) -> Settings:
    """Keys that are set in both ways keep the harness's."""
    given = flatten({key: value for key, value in settings.items() if key.partition(".")[0] == "hydra"})
    rest = {key: value for key, value in settings.items() if key.partition(".")[0] != "hydra"}
    launcher = rest.pop("hydra/launcher", "joblib")
    if launcher not in _LAUNCHERS:
        raise InputError("hydra/launcher: choose joblib or basic; for a cluster, use backend=dask")
    for key in given.keys() - _MEANINGS.keys():
        raise InputError(f"{key}: is not used; of Hydra's keys, the harness takes {', '.join(_MEANINGS)}")
    if {"hydra.run.dir", "hydra.sweep.dir"} <= given.keys():
        del given["hydra.run.dir" if is_multirun else "hydra.sweep.dir"]
    return _LAUNCHERS[launcher] | {_MEANINGS[key]: value for key, value in given.items()} | rest
