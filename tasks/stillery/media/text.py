"""The one way that users' files are turned into text."""

from bs4.dammit import UnicodeDammit


def decoded(data: bytes) -> str:
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
