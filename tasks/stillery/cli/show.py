"""Results as text for people."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

from stillery.support.wording import amount

_FAILURES_SHOWN = 20


def run_lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield _listed(report, "extracted", "unchanged", "removed", "failed") + "."
    yield f"The store holds {counted(report, 'frames', 'events', 'scenes')}."
    yield _stage_times(report["seconds"])
    if any(report[name] for name in ("failed", "partial", "archived", "problems")):
        yield "Some files are unusable, damaged or in cold storage. `stillery status` has details."
    if report["withheld"]:
        yield f"Kept out as forgotten or private: {report['withheld']:,}."
    if report["held_back"]:
        yield f"Held back for unread files or unusable logs: {report['held_back']:,}."
    if report["backlog"]:
        size = f"{report['backlog_bytes'] / 1e9:,.1f} GB"
        yield f"The budget left {amount(report['backlog'], 'file')} ({size}) for later runs."
    for name, feature in report["features"].items():
        unit = "recording" if name == "speech" else "picture"
        behind, failed = (amount(feature[count], unit) for count in ("behind", "failed"))
        if feature["behind"]:
            yield f"The feature {name} is {behind} behind. Runs that name it fill it in."
        if feature["failed"]:
            yield f"The feature {name} failed on {failed}. `stillery status` says why."
    yield from report["notes"]
    if names := report["changed_settings"]:
        yield f"Settings changed: {', '.join(names)}."
    yield f"Open {report['site']}"


def estimate_lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield _listed(report, "listed", "unchanged", "removed", "backlog") + "."
    yield f"A run would read {amount(report['to_read'], 'file')} ({report['bytes'] / 1e9:,.2f} GB)."
    time = timedelta(seconds=report["estimate_s"])
    yield f"Extraction may take {time}, going by {report['basis']}."


def doctor_lines(report: Mapping[str, Any]) -> Iterator[str]:
    for check in report["checks"]:
        found = " ".join(check["found"].splitlines())
        yield f"{'ok' if check['ok'] else 'FAILED':8}{check['name']:20}{found}"
        if check["remedy"]:
            yield f"{'':28}{check['remedy']}"


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    if not (run := status["last_run"]):
        yield "No run has been published yet."
        return
    counts = status["counts"]
    yield f"Last run  {run['run_id']}, finished {run['finished']}"
    yield f"          {_listed(run, 'extracted', 'unchanged', 'removed', 'failed')}"
    yield f"          {_stage_times(run['seconds'])}"
    yield f"Model     {run['model']} ({run['revision'][:8]})"
    yield f"Files     {_listed(counts, 'ok', 'partial', 'failed', 'archived', 'expired')}"
    yield f"          {counted(counts, 'pictures', 'videos', 'sounds')}"
    yield f"Beside    {counted(counts, 'sidecars', 'logs')}"
    yield f"Tables    {counted(counts, 'frames', 'events', 'scenes', 'days', 'owners')}"
    for name, feature in status["features"].items():
        progress = _listed(feature, "behind", "failed")
        yield f"Feature   {name}, version {feature['version']}: {progress}"
    for model in status["classifiers"]:
        labels = ", ".join(model["labels"])
        accuracy = model["accuracy"]
        basis = "descriptions alone" if accuracy is None else f"accuracy {accuracy:.2f}"
        yield f"Trained   {model['name']}: {labels} ({basis})"
        if model["problem"]:
            yield f"          {model['problem']}"
    if skipped := status["skipped"]:
        yield f"Skipped   {_listed(skipped, *skipped)}"
    for files in (status["failures"], status["problems"]):
        for file in files[:_FAILURES_SHOWN]:
            yield f"{file.get('state', 'problem').capitalize():9} {file['key']}: {file['error']}"
        if (more := len(files) - _FAILURES_SHOWN) > 0:
            yield f"          and {more:,} more, which --json lists"


def event_lines(events: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    from stillery.recognition.event_types import stated_type

    if not events:
        yield "No events."
    names_owner = len({event["owner"] for event in events}) > 1
    for event in events:
        owner = f"{event['owner']}: " if names_owner else ""
        name = event["label"] + (f" ({kind})" if (kind := stated_type(event)) else "")
        frames = f"{event['frame_count']:5} {'frame' if event['frame_count'] == 1 else 'frames':6}"
        yield f"{_when(event)}  {frames}  {owner}{name}"


def occasion_lines(occasions: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if not occasions:
        yield "Nothing matches."
        return
    names_owner = len({occasion["owner"] for occasion in occasions}) > 1
    for occasion in occasions:
        owner = f"{occasion['owner']}: " if names_owner else ""
        length = _length(occasion["minutes"]) if occasion["minutes"] else ""
        yield f"{_when(occasion)}  {length:>11}  {owner}{occasion['key']}"
    days = {one["start"][:10] for one in occasions if one["time_known"] in {"full", "date"}}
    minutes = sum(occasion["minutes"] for occasion in occasions)
    total = amount(len(occasions), "occasion") + f" on {amount(len(days), 'day')}" * bool(days)
    yield f"Total: {total}{f', {_length(minutes)}' if minutes else ''}."


def _when(span: Mapping[str, Any]) -> str:
    known = span["time_known"]
    day = span["start"][:10] if known in {"full", "date"} else "undated"
    hours = f"{span['start'][11:16]}-{span['end'][11:16]}"
    return f"{day:10}  {hours if known in {'full', 'time_of_day'} else '':11}"


def _length(minutes: float) -> str:
    hours, rest = divmod(max(round(minutes), 1), 60)
    return f"{hours:,} h {rest:02} min" if hours else f"{rest} min"


def trip_lines(trips: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if not trips:
        yield "No trips. They are found from the positions in photos and logs."
    names_owner = len({trip["owner"] for trip in trips}) > 1
    for trip in trips:
        size = f"{amount(trip['days'], 'day'):>8}  {amount(trip['frame_count'], 'frame'):>13}"
        owner = f"{trip['owner']}: " if names_owner else ""
        yield f"{trip['trip_id']}  {size}  {owner}{trip['title']}"


def result_lines(results: Sequence[Mapping[str, Any]], explain: bool = False) -> Iterator[str]:
    if not results:
        yield "Nothing matches."
    elif not any(result.get("is_match", True) for result in results):
        yield "No good match. The nearest frames:"
    names_topic = len({result.get("topic") for result in results}) > 1
    for result in results:
        time = result["local_time"].replace("T", " ")
        known = {"full": time, "date": time[:10], "time_of_day": time[11:]}
        topic = f"{result['topic']}  " if names_topic else ""
        when = known.get(result["time_known"], "undated")
        line = f"{topic}{result['score']:7.3f}  {when:19}  {result['key']}"
        if (position_s := result["position_s"]) is not None:
            line += f" at {timedelta(seconds=int(position_s))}"
        if result["subtitle"]:
            line += f"  {_quoted(result['subtitle'])}"
        for words in result["words"]:
            # The key shows names, and each cue is a result of its own.
            is_said = result["subtitle"] and words["position_s"] is not None
            if not is_said and words["source"] not in {"folder", "file"}:
                line += f"  {words['source']} {_quoted(words['text'])}{_where(words['box'])}"
        if explain:
            parts = [f"{name} {value:+.2f}" for name, value in result["parts"].items()]
            line += "  " + ", ".join([*parts, f"quality {result['quality']:.2f}"])
        yield line
        if "then" in result:
            yield from (f"   then {later}" for later in result_lines([result["then"]]))


def _where(box: Sequence[float] | None) -> str:
    if not box:
        return ""
    across, down = (min(int(1.5 * (box[at] + box[at + 2])), 2) for at in (0, 1))
    return f" ({('top', 'middle', 'bottom')[down]} {('left', 'centre', 'right')[across]})"


def _quoted(text: str) -> str:
    """On one line, and without anything that a terminal would obey."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return f'"{printable}"'


def score_lines(scores: Mapping[str, Any]) -> Iterator[str]:
    if "errors_s" in scores:
        accuracy = "undefined" if scores["accuracy"] is None else f"{scores['accuracy']:.3f}"
        share = "{precision:.3f} ({synchronized} of {galleries} galleries)".format(**scores)
        yield f"Precision {share}, accuracy {accuracy}"
        return
    if "jaccard" in scores:
        counts = f"{counted(scores, 'items')}, {_listed(scores, 'missing')}"
        yield "F1 {f1:.3f}, Jaccard {jaccard:.3f}, Rand {rand:.3f}: ".format(**scores) + counts
        return
    if "boundary_f1" in scores:
        counts = f"{_listed(scores, 'found', 'true')}, {counted(scores, 'frames')}"
        yield f"Boundary F1 {scores['boundary_f1']:.3f}: {counts}"
        return
    for metric in ("P", "CR", "F1"):
        names = [name for name in scores["mean"] if name.startswith(f"{metric}@")]
        yield f"{'topic':10}" + "".join(f"{name:>8}" for name in names)
        for topic, values in [*scores["topics"].items(), ("mean", scores["mean"])]:
            yield f"{topic:10}" + "".join(f"{values[name]:8.3f}" for name in names)
        yield ""


def tuning_lines(report: Mapping[str, Any]) -> Iterator[str]:
    for name, part in (("training", "training"), ("held-out", "held_out")):
        days, scores = amount(len(report[f"{part}_days"]), f"{name} day"), report[part]
        change = "{before:.3f} before, {after:.3f} after".format(**scores)
        yield f"{report['metric']} on {days}: {change}"
    yield f"Wrote {report['file']}"


def training_lines(report: Mapping[str, Any]) -> Iterator[str]:
    labels = report["labels"]
    if not report["folds"]:
        yield f"Made {report['name']}, which tells apart {', '.join(labels)}."
        yield from report["notes"]
        return
    yield f"Trained {report['name']} on {_listed(report['examples'], *labels)}."
    yield ""
    yield f"{report['folds']} folds{'':7}{'count':>8}{'accuracy':>10}{'average precision':>19}"
    wholes = {name: report[name] for name in ("fusion", "with_events", "collections")}
    for name, scores in (report["parts"] | wholes).items():
        if scores["count"]:
            figures = "{count:8,}{accuracy:10.3f}{average_precision:19.3f}".format(**scores)
            yield f"{name.replace('_', ' '):14}{figures}"
    yield ""
    width = max(map(len, labels))
    yield f"{'':{width + 4}}" + "".join(f"{number + 1:6}" for number in range(len(labels)))
    for number, (label, row) in enumerate(zip(labels, report["confusion"], strict=True), 1):
        yield f"{number:<4}{label:{width}}" + "".join(f"{count:6}" for count in row)
    yield "Rows are your labels, and columns what the fusion took them for."
    yield from report["notes"]


def label_lines(files: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if not files:
        yield "Nothing matches."
    width = max((len(file["label"] or "") for file in files), default=0)
    for file in files:
        if file["label"] is None:
            yield f"   ?  {'':{width}}  {file['key']}"
            continue
        yield f"{file['scores'][file['label']]:.2f}  {file['label']:{width}}  {file['key']}"
        segments = groupby(file["segments"], itemgetter("label"))
        runs = [list(run) for label, run in segments if label]
        for run in runs if len(runs) > 1 else ():
            best = max(segment["scores"][segment["label"]] for segment in run)
            span = f"{run[0]['start_s']:.1f} to {run[-1]['end_s']:.1f} s"
            yield f"      {best:.2f}  {run[0]['label']}  {span}"


def printable(line: str) -> str:
    """File names may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def counted(values: Mapping[str, Any], *plurals: str) -> str:
    """Such as "1 event, 12 frames"."""
    return ", ".join(amount(values[plural], plural.removesuffix("s")) for plural in plurals)


def _listed(values: Mapping[str, Any], *names: str) -> str:
    """The same for words that have no plural, such as "3 failed"."""
    return ", ".join(f"{values[name]:,} {name}" for name in names)


def _stage_times(seconds: Mapping[str, float]) -> str:
    stages = ", ".join(f"{stage} {time:.1f}" for stage, time in seconds.items())
    return f"Took {sum(seconds.values()):.1f} s: {stages}."
