"""The one error that users are meant to see."""


class SnnauditError(Exception):
    """Bad input. The message names the file, the cause and the next step; the CLI exits 2."""
