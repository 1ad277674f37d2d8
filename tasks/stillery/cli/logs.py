"""What goes to standard error: lines for people, or one JSON object per line."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import click

from stillery.cli.show import printable
from stillery.errors import without_secrets
from stillery.support import progress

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
    logging.setLogRecordFactory(_SafeRecord)
    # Dask's client logs its attempts to reach a lost scheduler, which the run reports itself.
    logging.getLogger("distributed.client").addFilter(lambda record: not record.exc_info)
    if not as_json:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        log.addHandler(handler)
        sys.excepthook = lambda *error: click.echo(_traceback(error[1]), err=True)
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
    message = without_secrets(message)
    if as_json:
        log.error("%s", message)
    else:
        click.echo("Error: " + "\n".join(map(printable, message.splitlines())), err=True)


def _traceback(error: BaseException) -> str:
    return without_secrets("".join(traceback.format_exception(error)).rstrip())


class _SafeRecord(logging.LogRecord):
    """Secrets are taken out here, since libraries bring handlers of their own."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.exc_info and self.exc_info[1]:
            self.exc_text = _traceback(self.exc_info[1])

    def getMessage(self) -> str:
        return without_secrets(super().getMessage())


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
        if record.exc_text:
            line["traceback"] = record.exc_text
        return json.dumps(line)
