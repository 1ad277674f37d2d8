"""Read what users write, in TOML files, flags and arguments, into typed models."""

import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from pydantic_settings import NoDecode

from stillery.errors import UsageError
from stillery.support.wording import near_matches

# Python reads a dotted key in quadratic time, and cannot print a number of thousands of digits.
_PAST_TOML_LIMITS = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}|\b0[xob]\w{1000}"""
)


def as_list(value: Any) -> Any:
    values = [value] if isinstance(value, str | PathLike) else value
    return [_as_text(one) for one in values] if isinstance(values, list | tuple) else values


def _as_text(value: Any) -> Any:
    if isinstance(value, str):
        value.encode()  # Half a character is a ValueError here, and not a crash later.
    return str(value) if isinstance(value, PathLike) else value


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Texts = Annotated[list[Text], NoDecode, BeforeValidator(as_list)]


def validated[Model: BaseModel](model: type[Model], values: Mapping[str, Any], kind: str) -> Model:
    """Build a model, or say which field is unknown or wrong."""
    _check_names(model, values, kind)
    try:
        return model(**values)
    except ValidationError as error:
        problems = (
            f"The {kind} {'.'.join(map(str, problem['loc']))} = {problem['input']!r}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        )
        raise UsageError("\n".join(problems)) from error


def _check_names(model: type[BaseModel], values: Mapping[str, Any], kind: str) -> None:
    for name, value in values.items():
        if (field := model.model_fields.get(name)) is None:
            raise UsageError(
                f"There is no {kind} {name!r}.{near_matches(name, model.model_fields)}"
            )
        if isinstance(field.default, BaseModel) and isinstance(value, dict):
            _check_names(type(field.default), value, kind)


def read_toml(file: str | PathLike[str]) -> dict[str, Any]:
    try:
        text = Path(file).expanduser().read_text(encoding="utf-8-sig")
        if _PAST_TOML_LIMITS.search(text):
            raise ValueError("a key has over 100 parts, or a number 1,000 digits")
        return tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {file} as UTF-8 TOML: {error}") from error
