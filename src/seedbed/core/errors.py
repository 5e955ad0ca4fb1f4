"""The errors that mean the user must change something."""


class InputError(ValueError):
    """Data, a file or an option cannot be used. The message names the cause."""
