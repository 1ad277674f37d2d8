"""The commands that ask the archive."""

import logging
from collections.abc import Callable
from typing import Any

import click

from stillery import api
from stillery.cli import show
from stillery.cli.options import Command, given, json_option, model_options, print_result
from stillery.config.filters import Filters
from stillery.config.settings import QUESTION_SETTINGS, Settings
from stillery.support.wording import amount

log = logging.getLogger(__name__)


def _options(*decorators: Any) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


sentence = _options(
    click.argument("store"),
    click.argument("text", required=False),
    click.option("--literal", is_flag=True, help="Take no time, place or owner from TEXT."),
    json_option,
    model_options(Filters),
)
question = _options(
    click.option("-n", type=int, default=10, show_default=True, help="The most frames to give."),
    sentence,
)
topic = _options(
    click.option("--topic", metavar="FILE", help="A topic in TOML, or ImageCLEF's topics XML."),
    click.option("--topic-id", metavar="ID", help="One topic of several."),
    click.option("--method", default="occasions", help="occasions (the default), kmeans or tree."),
    click.option("--config", metavar="FILE", help="A TOML file of settings."),
    model_options(Settings, QUESTION_SETTINGS),
)
originals = _options(
    click.option("--source", metavar="SOURCE", help="Where the archive is, if it has moved."),
    click.option("--config", metavar="FILE", help="A TOML file of settings."),
    model_options(Settings, ("scheduler", "device", "threads")),
)
ids = click.option("--ids", metavar="FILE", help="The collection's CSV or XML with its image ids.")


@click.command()
@question
@click.option("--like", metavar="KEY", help="An example: a key in the store, or a picture file.")
@click.option("--then", metavar="TEXT", help="What must follow soon, for the same owner.")
@click.option("--within", type=float, metavar="SECONDS", help="How soon: an hour unless given.")
def search(as_json: bool, **options: Any) -> None:
    """Find the frames nearest to TEXT, to an example or to both, or by filters alone."""
    print_result(api.search(**given(options)), as_json, show.result_lines)


@click.command()
@question
@topic
@click.option("--explain", is_flag=True, help="Show the parts of each score.")
def summarize(as_json: bool, explain: bool, **options: Any) -> None:
    """Pick relevant, varied frames for TEXT, for a topic, or for filters alone."""
    results = api.summarize(**given(options))
    print_result(results, as_json, lambda found: show.result_lines(found, explain))
    if len(results) < options["n"] and (results or as_json):
        log.info("Only %d frames match without repeating each other.", len(results))


@click.command()
@sentence
def occasions(as_json: bool, **options: Any) -> None:
    """Tell how often, when and for how long frames match TEXT."""
    print_result(api.occasions(**given(options)), as_json, show.occasion_lines)


@click.command()
@question
@topic
@ids
@click.option(
    "--format",
    required=True,
    help="json, csv, imageclef, sheet, skim, time-use, transcripts, v3c, vtt or edl.",
)
@click.option("--out", required=True, metavar="DIR", help="The folder to write into.")
@click.option(
    "--length", type=float, metavar="SECONDS", help="A skim's length: 3 s per frame unless given."
)
@model_options(Settings, ("blur", "show_words", "reset"))
@click.option("--coordinates", is_flag=True, help="Add latitude and longitude to json, csv or v3c.")
@click.option("--source", metavar="SOURCE", help="Where the archive is, if it has moved.")
def export(as_json: bool, **options: Any) -> None:
    """Write a summary, a skim, the shots of videos, transcripts, or the time-use table."""
    report = api.export(**given(options))
    if "videos" in report:
        what = f"{amount(report['rows'], 'shot')} of {amount(report['videos'], 'video')}"
    elif "recordings" in report:
        what = f"the words of {amount(report['recordings'], 'recording')}"
    elif "length_s" in report:
        what = f"a skim of {report['length_s']:g} s"
    else:
        what = amount(report["rows"], "row")
    print_result(report, as_json, lambda done: [f"Wrote {what} to {done['file']}"])


@click.command()
@click.argument("run")
@click.option("--truth", required=True, metavar="FILE", help="The ground truth.")
@click.option("--plot", metavar="FILE", help="Draw a run's scores into an SVG file.")
@click.option("--day", metavar="DATE", help="Score only this day's events.")
@json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Score RUN: a run file against relevant images, or a store against event labels."""
    print_result(api.evaluate(**options), as_json, show.score_lines)


@click.command()
@question
@topic
@ids
@click.option("--truth", required=True, metavar="FILE", help="Rows of topic, image and cluster.")
@click.option("--out", required=True, metavar="FILE", help="The topic file to write.")
def tune(as_json: bool, **options: Any) -> None:
    """Learn a topic's weights, window and thresholds from labelled days."""
    print_result(api.tune(**given(options)), as_json, show.tuning_lines)


@click.command()
@click.argument("store")
@click.option("--name", required=True, help="What to call it. One of the same name is replaced.")
@click.option("--labels", metavar="CSV", help="Rows of path, label and optionally group.")
@click.option(
    "--describe", multiple=True, metavar="LABEL=TEXT", help="What a class looks like. Repeatable."
)
@click.option("--parts", multiple=True, help="Some of looks, metadata, sound and motion.")
@click.option(
    "--start-from", metavar="NAME", help="A classifier, or its file, with a motion network."
)
@click.option("--freeze", is_flag=True, help="Train only a small classifier on that network.")
@click.option("--ivector-size", type=int, default=100, show_default=True, help="For sound.")
@originals
@json_option
def train(as_json: bool, describe: tuple[str, ...], **options: Any) -> None:
    """Learn your own types from labelled files or folders, or from descriptions."""
    texts: dict[str, list[str]] = {}
    for label, _, text in (one.partition("=") for one in describe):
        texts.setdefault(label, []).append(text)
    print_result(api.train(describe=texts, **options), as_json, show.training_lines)


@click.command()
@click.argument("store")
@click.option("--name", required=True, help="A classifier that `train` made.")
@json_option
@model_options(Filters)
@originals
def classify(as_json: bool, **options: Any) -> None:
    """Label every picture, video and sound with a trained classifier."""
    print_result(api.classify(**given(options)), as_json, show.label_lines)


COMMANDS = (search, summarize, occasions, train, classify, export, evaluate, tune)
