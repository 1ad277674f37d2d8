"""What goes to standard error: lines for people, or one JSON object per line."""

import json
import logging
import sys
from datetime import UTC, datetime

import click

from stillery import progress
from stillery.cli.show import printable

_CONTEXT = ("run_id", "stage")

log = logging.getLogger("stillery")


def log_format_option(*, expose_value: bool = False) -> click.Option:
    return click.Option(
        ["--log-format"],
        type=click.Choice(["text", "json"], case_sensitive=False),
        envvar="STILLERY_LOG_FORMAT",
        expose_value=expose_value,
        help="How to write to standard error.",
    )


def wants_json(arguments: list[str]) -> bool:
    """Read ahead of the other arguments, so that a mistake in those is logged as JSON too."""
    reader = click.Command(None, params=[log_format_option(expose_value=True)])
    context = reader.make_context(
        None, list(arguments), resilient_parsing=True, ignore_unknown_options=True
    )
    return context.params.get("log_format") == "json"


def start_logging(as_json: bool) -> None:
    handler = logging.StreamHandler()
    log.setLevel(logging.INFO)
    if not as_json:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        log.addHandler(handler)
        return
    handler.setFormatter(_JsonLines())
    logging.getLogger().addHandler(handler)
    # Dask adds a handler of its own unless it finds one.
    logging.getLogger("distributed").addHandler(handler)
    logging.getLogger("distributed").propagate = False
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: log.critical("Unexpected error: %r", error[1], exc_info=error)
    progress.bars_allowed = False


def show_error(message: str, as_json: bool) -> None:
    if as_json:
        log.error("%s", message)
    else:
        click.echo("Error: " + "\n".join(map(printable, message.splitlines())), err=True)


class _JsonLines(logging.Formatter):
    """A command makes one run, so the run and stage last named hold for the lines that follow."""

    def __init__(self) -> None:
        super().__init__()
        self._context: dict[str, str | None] = {}

    def format(self, record: logging.LogRecord) -> str:
        self._context |= {name: vars(record)[name] for name in _CONTEXT if name in vars(record)}
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in self._context.items() if value},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)
