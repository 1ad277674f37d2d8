"""Flags and the reference table, both made from the settings model."""

from collections.abc import Callable
from typing import Any, get_origin

import click

from stillery.settings import Settings

Command = Callable[..., None]


def setting_options(command: Command) -> Command:
    """A flag for every setting but tables of values. The model checks what is given."""
    for name, field in reversed(Settings.model_fields.items()):
        if get_origin(field.annotation) is dict:
            continue
        shape: dict[str, Any] = {
            "metavar": "VALUE",
            "multiple": get_origin(field.annotation) is list,
        }
        if field.annotation is bool:
            shape = {"is_flag": True, "default": None}
        description = (field.description or "").replace("`", "")
        command = click.option(_flag(name), help=description, **shape)(command)
    return command


def reference_table() -> str:
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in Settings.model_fields.items():
        default = f"`{field.default}`" if field.default else "off" if field.default is False else ""
        lines.append(f"| `{name}` | {default} | {field.description} |")
    return "\n".join(lines)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
