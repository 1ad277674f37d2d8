"""Errors whose messages are written for the person who runs Stillery."""

import os
import re

# A password may hold `@` or `/` as it was pasted. Digits before a slash are a port.
_USER = re.compile(r"(?<=://)(?:[^\s/:]{0,256}:(?!\d+/)[^\s@]{0,512}@)?(?:[^\s/]{0,512}@)?")
_QUERY = re.compile(r"""(\bhttps?://[^\s?]{0,2048})\?[^\s"'<>]*""", re.IGNORECASE)
_HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")
_SECRET_VARIABLES = (
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    *("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"),
)
# Hiding a shorter one, such as a test server's `password`, would garble ordinary words.
_SHORTEST_SECRET = 12
_HIDDEN = "***"


def without_secrets(text: str) -> str:
    """Text less its URLs' users, passwords and queries, and less this process's keys."""
    # Libraries repeat parts of an address without its scheme.
    for user in sorted(filter(None, set(_USER.findall(text))), key=len, reverse=True):
        text = text.replace(user, "") if ":" in user else text.replace(f"://{user}", "://")
    for name in _SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "").strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    return _HUB_TOKEN.sub(_HIDDEN, _QUERY.sub(r"\1", text))


class StilleryError(Exception):
    """The work failed. The message says why, and what to try."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class UsageError(StilleryError):
    """The arguments or settings are wrong, so trying again unchanged will not help."""

    exit_status = 2


class BadFileError(StilleryError):
    """One file's content cannot be used. The file is reported and the run goes on."""
