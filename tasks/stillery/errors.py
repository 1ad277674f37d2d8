"""Errors whose messages are written for the person who runs Stillery."""


class StilleryError(Exception):
    """The work failed. The message says why, and what to try."""

    exit_status = 1


class UsageError(StilleryError):
    """The arguments or settings are wrong, so trying again unchanged will not help."""

    exit_status = 2


class BadFileError(StilleryError):
    """One file's content cannot be used. The file is reported and the run goes on."""
