"""What commands share: flags made from typed models, and how a result is printed."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, get_origin

import click
from pydantic import BaseModel

from stillery.cli.show import printable
from stillery.config.settings import Settings

Command = Callable[..., None]


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
owner_option = click.option(
    "--owner", multiple=True, metavar="NAME", help="Show nothing of anyone else. Repeatable."
)


def model_options(
    model: type[BaseModel], only: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """A flag for every field but tables of values. The model checks what is given."""

    def add_to(command: Command) -> Command:
        for name, field in reversed(model.model_fields.items()):
            origin = get_origin(field.annotation)
            if origin is dict or (only and name not in only):
                continue
            shape: dict[str, Any] = {"metavar": "VALUE", "multiple": origin is list}
            if field.annotation is bool:
                shape = {"is_flag": True, "default": None}
            description = (field.description or "").replace("`", "")
            command = click.option(_flag(name), help=description, **shape)(command)
        return command

    return add_to


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value != ()}


def print_result(result: Any, as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    click.echo(json.dumps(result) if as_json else "\n".join(map(printable, lines(result))))


def reference_table() -> str:
    lines = ["| Setting | Default | Kept | Meaning |", "|---|---|---|---|"]
    for name, field in Settings.model_fields.items():
        default = f"`{field.default}`" if field.default else "off" if field.default is False else ""
        kept = "yes" if name in Settings.kept() and name != "private_zones" else "no"
        lines.append(f"| `{name}` | {default} | {kept} | {field.description} |")
    return "\n".join(lines)


def settings_lines(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if value != Settings.model_fields[name].default:
            yield f"{name} = {json.dumps(value, ensure_ascii=False)}"
    yield "All others are at their defaults. `stillery run --reset NAME` puts one back."


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
