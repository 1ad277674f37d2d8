"""The `stillery` command."""

import json
import logging
import signal
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click

from stillery import api
from stillery.cli import show
from stillery.cli.options import reference_table, setting_options
from stillery.errors import StilleryError
from stillery.version import __version__

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="stillery")
def commands() -> None:
    """Turn a photo archive into feature tables and daily summaries.

    SOURCE and STORE are folders, or URLs such as s3://bucket/prefix.
    """


@commands.command()
@click.argument("source")
@click.option("--store", required=True, metavar="STORE", help="Where the tables and pages go.")
@click.option("--config", metavar="FILE", help="A TOML file of settings.")
@json_option
@setting_options
def run(source: str, store: str, config: str | None, as_json: bool, **flags: Any) -> None:
    """Bring STORE up to date with the archive at SOURCE."""
    given = {name: value for name, value in flags.items() if value != ()}
    _print(api.run(source, store, config, **given), as_json, show.run_lines)


@commands.command()
@click.argument("store")
@json_option
def status(store: str, as_json: bool) -> None:
    """Show the last run, counts and files that could not be used."""
    _print(api.status(store), as_json, show.status_lines)


@commands.command()
@click.argument("store")
@click.option("--day", metavar="DATE", help="Only events that start on this local day.")
@json_option
def events(store: str, day: str | None, as_json: bool) -> None:
    """List events in time order."""
    _print(api.events(store, day), as_json, show.event_lines)


@commands.command()
def settings() -> None:
    """List every setting with its default."""
    click.echo(reference_table())


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.getLogger("stillery").addHandler(handler)
    logging.getLogger("stillery").setLevel(logging.INFO)
    # Leaving by an exception releases the lease and stops the workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        commands(prog_name="stillery")
    except StilleryError as error:
        lines = map(show.printable, str(error).splitlines())
        click.echo("Error: " + "\n".join(lines), err=True)
        sys.exit(error.exit_status)


def _print(result: Any, as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    click.echo(json.dumps(result) if as_json else "\n".join(map(show.printable, lines(result))))
