"""Errors that the command line reports in one line, without a traceback."""


class InputError(ValueError):
    """Bad config or data. Exit status 2."""


class RunError(RuntimeError):
    """Work that could not be finished. Exit status 1."""


_EXTRAS = {
    "numpyro": "numpyro",
    "jax": "numpyro",
    "bambi": "bambi",
    "cmdstanpy": "cmdstanpy",
    "pymc_extras": "pymc-extras",
}


def failure(where: str, error: BaseException) -> InputError:
    """For an error in a user's code, or in importing an optional library."""
    if isinstance(error, ModuleNotFoundError) and (package := _EXTRAS.get(str(error.name).partition(".")[0])):
        return InputError(
            f"{where.partition(':')[0]}: needs {package}, which is not installed; run: pip install {package}"
        )
    return InputError(f"{where} {type(error).__name__}: {error}")
