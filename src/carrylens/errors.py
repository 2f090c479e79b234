"""The errors and the warning that carrylens addresses to its user."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause; the CLI exits 2."""


class InputWarning(UserWarning):
    """The input was usable, but may not be what the user meant."""


class DivergedError(RuntimeError):
    """The training loss stopped being a number. The run is kept up to that step."""


class StudyError(RuntimeError):
    """Some runs of a study failed. The others are kept and reported."""
