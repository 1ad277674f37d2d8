"""The commands that check a store, and that remove things from it."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click

from stillery import api
from stillery.cli import show
from stillery.cli.options import given, json_option, model_options, print_result
from stillery.config.settings import Settings
from stillery.config.types import PrivateZone
from stillery.errors import UsageError
from stillery.support.wording import amount

_NAMES_SHOWN = 20


@click.command()
@click.argument("store")
@click.option(
    "--keep-days", type=float, help="How long old runs stay readable: the store's unless given."
)
@json_option
def clean(store: str, keep_days: float | None, as_json: bool) -> None:
    """Remove the history that only old runs need."""
    line = "Removed {files:,} files of {bytes:,} bytes. Runs from {oldest_run} on stay readable."
    print_result(api.clean(store, keep_days), as_json, lambda done: [line.format(**done)])


@click.command()
@click.argument("source", required=False)
@click.option("--store", metavar="STORE", help="A store, or where one is to be.")
@click.option("--config", metavar="FILE", help="A TOML file of settings.")
@json_option
@model_options(Settings)
def doctor(as_json: bool, **flags: Any) -> None:
    """Check storage, model, cluster and GPU, and say how to mend each."""
    report = api.doctor(**given(flags))
    print_result(report, as_json, show.doctor_lines)
    sys.exit(0 if report["ok"] else 1)


@click.command()
@click.argument("store")
@json_option
def verify(store: str, as_json: bool) -> None:
    """Read all of STORE, and check that it is whole."""
    report = api.verify(store)
    print_result(report, as_json, _verify_lines)
    sys.exit(0 if report["ok"] else 1)


@click.command()
@click.argument("store")
@click.option("--key", multiple=True, help="A file or folder, as a path within the source.")
@click.option("--day", metavar="DATE", help="One local day.")
@model_options(PrivateZone, ("since", "until", "place", "owner"))
@click.option("--yes", is_flag=True, help="Remove it without asking.")
@click.option("--config", metavar="FILE", help="A TOML file of settings.")
@model_options(Settings, ("scheduler", "threads", "face_detector", "detector"))
@json_option
def forget(store: str, yes: bool, as_json: bool, **flags: Any) -> None:
    """Erase files, or a time, place or owner, from STORE and all its history, for good."""
    if not yes:
        print_result(api.forget(store, **given(flags)), as_json, _forget_lines)
        if as_json or not sys.stdin.isatty():
            raise UsageError("Nothing was removed. Pass --yes to remove this.")
        click.confirm("Remove this for good?", abort=True)
    print_result(api.forget(store, yes=True, **given(flags)), as_json, _forget_lines)


def _verify_lines(report: Mapping[str, Any]) -> Iterator[str]:
    for problem in report["problems"]:
        yield f"{problem['file'] or problem['table']}: {problem['problem']}"
        yield f"    {problem['remedy']}"
    verdict = "No problems" if report["ok"] else "The store is damaged"
    yield f"{verdict}. Read {report['files']:,} files of {report['bytes']:,} bytes."


def _forget_lines(report: Mapping[str, Any]) -> Iterator[str]:
    names = report["keys"] + report["companions"]
    counts = {"file": len(names), "frame": report["frames"], "log row": report["context_rows"]}
    amounts = ", ".join(amount(count, name) for name, count in counts.items())
    yield f"{'Removed' if report['forgotten'] else 'To remove'}: {amounts}."
    yield from (f"  {name}" for name in names[:_NAMES_SHOWN])
    if (more := len(names) - _NAMES_SHOWN) > 0:
        yield f"  and {more:,} more, which --json lists"
    if report["classifiers"]:
        yield f"Train these again, as they learnt from it: {', '.join(report['classifiers'])}."
    yield f"Out of reach: {'; '.join(report['out_of_reach'])}."


COMMANDS = [clean, doctor, verify, forget]
