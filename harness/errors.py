"""Errors that the command line reports in one line, without a traceback."""


class InputError(ValueError):
    """Bad config or data. Exit status 2."""


class RunError(RuntimeError):
    """Work that could not be finished. Exit status 1."""
