"""The `stillery` command."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from stillery import api
from stillery.cli import logs, queries, show, upkeep
from stillery.cli.options import (
    given,
    json_option,
    model_options,
    owner_option,
    print_result,
    reference_table,
    settings_lines,
)
from stillery.config.settings import Settings
from stillery.errors import StilleryError
from stillery.version import __version__


@click.group(
    commands=[*queries.COMMANDS, *upkeep.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="stillery")
def commands() -> None:
    """Turn a photo and video archive into feature tables and daily summaries.

    SOURCE and STORE are folders, or URLs such as s3://bucket/prefix.
    """


@commands.command()
@click.argument("source")
@click.option("--store", required=True, metavar="STORE", help="Where the tables and pages go.")
@click.option("--config", metavar="FILE", help="A TOML file of settings.")
@json_option
@click.option(
    "--dry-run", is_flag=True, help="Write nothing; count the work and estimate its time."
)
@model_options(Settings)
def run(source: str, store: str, config: str | None, as_json: bool, **flags: Any) -> None:
    """Bring STORE up to date with the archive at SOURCE."""
    report = api.run(source, store, config, **given(flags))
    print_result(report, as_json, show.estimate_lines if flags["dry_run"] else show.run_lines)


@commands.command()
@click.argument("store")
@json_option
def status(store: str, as_json: bool) -> None:
    """Show the last run, counts and files that could not be used."""
    print_result(api.status(store), as_json, show.status_lines)


@commands.command()
@click.argument("store")
@click.option("--day", metavar="DATE", help="Only events that start on this local day.")
@owner_option
@json_option
def events(store: str, day: str | None, owner: tuple[str, ...], as_json: bool) -> None:
    """List events in time order."""
    print_result(api.events(store, day, owner=owner), as_json, show.event_lines)


@commands.command()
@click.argument("store")
@owner_option
@json_option
def trips(store: str, owner: tuple[str, ...], as_json: bool) -> None:
    """List trips away from home in time order."""
    print_result(api.trips(store, owner=owner), as_json, show.trip_lines)


@commands.command()
@click.argument("store")
@click.option("--port", default=0, help="The port to listen on. By default, any that is free.")
@click.option("--source", metavar="SOURCE", help="Where the archive is, if it has moved.")
@click.option("--config", metavar="FILE", help="A TOML file of settings.")
@owner_option
@json_option
def review(store: str, as_json: bool, **flags: Any) -> None:
    """Explore STORE and correct its summaries and events in a browser."""

    def announce(app: dict[str, str]) -> None:
        print_result(app, as_json, dict.values)

    api.review(store, on_ready=announce, **flags)


@commands.command()
@click.argument("store", required=False)
@json_option
def settings(store: str | None, as_json: bool) -> None:
    """Show the settings that STORE keeps. Without STORE, list every setting with its default."""
    if store is None:
        defaults = Settings.model_construct().model_dump(mode="json")
        print_result(defaults, as_json, lambda _: reference_table().splitlines())
    else:
        print_result(api.settings(store), as_json, settings_lines)


for command in (commands, *commands.commands.values()):
    command.params.append(logs.log_format_option())


def main() -> None:
    as_json = logs.wants_json(sys.argv[1:])
    logs.start_logging(as_json)
    # Leaving by an exception releases the lease and stops the workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The interpreter's last search for garbage would go through every library that was loaded.
    atexit.register(gc.freeze)
    try:
        commands(prog_name="stillery", standalone_mode=not as_json)
    except StilleryError as error:
        logs.show_error(str(error), as_json)
        sys.exit(error.exit_status)
    except click.ClickException as error:
        logs.show_error(error.format_message(), as_json)
        sys.exit(error.exit_code)
    except click.Abort:
        logs.show_error("Interrupted.", as_json)
        sys.exit(1)
