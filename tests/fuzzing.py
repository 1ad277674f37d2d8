"""Feed damaged files to our parsers, in a child process with capped memory and CPU time.

An input follows from its target, the seed and its number, so any fault can be had again.
"""

import io
import json
import logging
import math
import multiprocessing
import os
import random
import re
import resource
import signal
import struct
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from PIL import PngImagePlugin
from PIL.ExifTags import IFD, Base

from archives import MORNING, encode, exif, picture
from stillery.classifiers import saved as classifiers
from stillery.classifiers.classifier import Classifier
from stillery.classifiers.fusion import Fusion
from stillery.classifiers.labelled import labelled_windows
from stillery.config.settings import Settings, load_settings
from stillery.engine import decisions
from stillery.engine.table import schema_of
from stillery.errors import BadFileError, StilleryError
from stillery.evaluation import benchmark_files
from stillery.ingest import owners, sidecars, towns
from stillery.ingest import tables as schemas
from stillery.ingest.companion_files import worth_opening
from stillery.ingest.logs.ownership import with_owners
from stillery.ingest.logs.reader import HEAD_BYTES, log_format, read_log
from stillery.ingest.logs.spans import SPANS
from stillery.ingest.logs.times import read_times
from stillery.ingest.timeline import derive_frames
from stillery.media import formats, pictures
from stillery.media.container import read_facts
from stillery.media.subtitles import read_subtitles, track_cues
from stillery.media.video import Video
from stillery.models.recipe import Recipe
from stillery.storage.location import Location
from stillery.summaries.topics import as_toml, read_topics
from stillery.video.tables import CUE
from videos import shot_frames, write_sound, write_video

MEMORY_BYTES = 3 << 30
CPU_S = 5
# Repeats grow to this size, at which quadratic work passes the cap and linear work does not.
LONGEST_REPEAT = 400_000
_BATCH = 200

# Mutations

_NUMBERS = [
    *"0 -1 00 13 24 60 61 99 0000 0001 1677 1899 2263 9999 32768 2147483648 9999999999".split(),
    *"1e308 1e999 -1e999 1e-320 9223372036854775808 nan NaN inf -inf Infinity 1_0 .".split(),
    *("9" * 400, "9" * 5000, "0x" + "f" * 5000, "\u0663", "\u0663" * 8, "\u00b2", "\uff11"),
]
_DATES = "0000-00-00 0001-01-01 9999-12-31 1677-09-21 2015-02-29 2015-03-29 2015-10-25".split()
_CLOCKS = ["00:00:00", "24:00:00", "23:59:60", "01:30:00", "23:59:59-14:00", "00:00:00+14:00"]
_WORDS = [
    *"\0\r\n\t \"'\\/,;|<>&#%*?[](){}$^:=\ufeff\u202e\u2028\u0130\u00df\u0301\ufdfa\U0001f600",
    *r"null true [] {} [[]] {a=1} \ud800 \u0000 &#0; &#xD800; &#1114112; &a; <![CDATA[ -->".split(),
    *"Factory posixrules Pacific/Apia UTC+14 Zurich ^.*$ line source_line minute day".split(),
    "",
]
_NESTS = [(b"[", b"]"), (b'{"a":', b"}"), (b"{a=", b"}"), (b"<a>", b"</a>"), (b"<day>", b"</day>")]
_INTEGERS = [0, 1, 2, 5, 7, 11, 12, 127, 255, 0x7FFF, 0xFFFF, 0x7FFFFFFF, 0x7FC00000, 0xFFFFFFFF]
_WORD = rb"[\w/]+"
_VALUE = rb'"[^"\n]*"|\[[^\[\]]*\]|\{[^{}]*\}|[\w.+-]+'
_PIECE = rb'[^\w]|\w+|[ ,;]?[\w:]+(?:="[^"]*")?'
_RECORD = rb'[^\n]*\n|<(\w+)[^<>]*>[^<>]*</\1>|<[^<>]*>| [\w:]+="[^"]*"'


def _somewhere(rng, data, pattern):
    found = [match.span() for match in re.finditer(pattern, data[:20_000])]
    return rng.choice(found or [(0, 0)])


def _swap(pattern, choices, rng, data, _):
    return *_somewhere(rng, data, pattern), rng.choice(choices).encode()


def _insert(rng, data, _):
    return (at := rng.randint(0, len(data))), at, rng.choice(_WORDS + _NUMBERS).encode()


def _flip(rng, data, _):
    at = rng.randint(0, len(data))
    return at, at + 1, bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])


def _integer(rng, data, _):
    """Headers, with their lengths and types, are mostly near the start."""
    at, size = rng.randint(0, min(len(data), rng.choice([400, len(data)]))), rng.choice([1, 2, 4])
    number = rng.choice(_INTEGERS) % 256**size
    return at, at + size, number.to_bytes(size, rng.choice(["big", "little"]))


def _truncate(rng, data, _):
    return rng.randint(0, len(data)), len(data), b""


def _splice(rng, data, other):
    pattern = rng.choice([_WORD, _VALUE, _RECORD])
    return *_somewhere(rng, data, pattern), other[slice(*_somewhere(rng, other, pattern))]


def _repeat(rng, data, _):
    start, end = _somewhere(rng, data, rng.choice([_PIECE, _RECORD, rb"(?s).{1,5}"]))
    piece = data[start:end] or b" "
    count = rng.choice([30, 15_000, 100_000, LONGEST_REPEAT]) // len(piece)
    if rng.random() < 0.6:
        return start, start, piece * count
    # Numbered copies make distinct columns, attributes, keys and rows.
    name = re.search(rb"\w+|$", piece)[0]
    return end, end, b"".join(piece.replace(name, name + b"%d" % n) for n in range(count // 2))


def _nest(rng, data, _):
    start, end = _somewhere(rng, data, rng.choice([_VALUE, _RECORD]))
    (opening, closing), depth = rng.choice(_NESTS), rng.choice([1, 90, 300, 20_000])
    return start, end, opening * depth + data[start:end] + closing * depth


def _recode(rng, data, _):
    encoding = rng.choice(["utf-16", "utf-16-be", "utf-32", "utf-8-sig", "utf-7"])
    return 0, len(data), data.decode("latin-1").encode(encoding)


_MUTATIONS = {
    partial(_swap, rb"\d+", _NUMBERS): 5,
    partial(_swap, rb"\d{4}-\d\d-\d\d", _DATES): 3,
    partial(_swap, rb"\d{4}:\d\d:\d\d", [day.replace("-", ":") for day in _DATES]): 1,
    partial(_swap, rb"\d\d:\d\d(?::\d\d)?", _CLOCKS): 2,
    partial(_swap, _WORD, _WORDS): 3,
    partial(_swap, _VALUE, _WORDS + _NUMBERS): 3,
    _insert: 2,
    _flip: 2,
    _integer: 1,
    _truncate: 1,
    _splice: 4,
    _repeat: 2,
    _nest: 0.7,
    _recode: 0.3,
}


def mutated(name, seed, number):
    """The first inputs are the valid seeds themselves."""
    target, rng = TARGETS[name], random.Random(f"{name} {seed} {number}")
    seeds = _seeds(name)
    if number < len(seeds):
        return seeds[number]
    data = rng.choice(seeds)
    weights = _MUTATIONS | ({_integer: 20, _flip: 10} if target.is_binary else {})
    for mutation in rng.choices(list(weights), list(weights.values()), k=rng.choice([1, 1, 2, 4])):
        start, end, new = mutation(rng, data, rng.choice(seeds))
        # A change of length would spoil every offset after it.
        if target.is_binary and mutation is not _truncate and rng.random() < 0.9:
            end = start + len(new)
        data = data[:start] + new + data[end:]
    return data


# Seeds

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="urn:rdf" xmlns:e="urn:exif">
<rdf:Description e:DateTimeOriginal="2015-04-01T08:00:00.5+01:00" e:GPSLatitude="53,21.5N">
<e:GPSLongitude>6,15,30W</e:GPSLongitude><e:CreateDate>2015-04-01</e:CreateDate>
<e:GPSTimeStamp>2015-04-01T07:00:00Z</e:GPSTimeStamp></rdf:Description></rdf:RDF></x:xmpmeta>"""
_ENTITIES = '<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE x [<!ENTITY a "b">]>'
_TAKEOUT = """{"title": "a.jpg", "photoTakenTime": {"timestamp": "1427871600"},
"geoData": {"latitude": 53.35, "longitude": -6.26}, "geoDataExif": {"latitude": 0.0}}"""
_SUBTITLES = [
    "1\n00:00:01,000 --> 00:00:02,500\n<i>Tea</i> &#38; {\\an8}cake\n\n2\n0:03 --> 0:04\nYes\n",
    "WEBVTT\n\nNOTE a\n\nfirst\n00:01.000 --> 00:02.000 line:0\n<v Ann>Hello<br>&#x41;&amp;\n",
]
_VIDEO_TAGS = """creation_time=2015-04-01T07:00:00.000000Z
com.apple.quicktime.creationdate=2015-04-01T08:00:00+0100
location=+53.3500-006.2600/
timecode=01:00:00:00
make=GoPro
"""
_STREAM_TIME = b"MDPM\x02\x18\x02\x20\x15\x04\x19\x01\x08\x00\x00"
_NAMES = [
    "u1/2015/04/01/080000.jpg",
    "u1/year=2015/month=4/day=1/b00000012_21i6bq_20150401_080512e.jpg",
    "Takeout/Photos from 2015/PXL_20150401_080000123-edited(1).jpg",
    "2015-04-01 trip/Screenshot 2015-04-01 at 8.05.12 PM.png",
    "u2/subs/1427871600000.en.mp4",
]
_CSV_LOGS = [
    "start,end,place,activity,mood\n2015-04-01 08:00,2015-04-01 09:00,Work,walking,3\n",
    "minute_id,utc_time,local_time,time_zone,lat,lon,steps,heart\n"
    "u1_20150401_0700,2015-04-01 07:00,2015-04-01 08:00,Europe/Dublin,53.35,-6.26,40,80\n",
    "utc,local_time,place\n2015-04-01 07:00,2015-04-01 08:00,Work\n",
    "# diary\ndate;from;to;tz;place\n13/04/2015;8:00 am;11:30 pm;UTC+1;Home\n"
    '1 April 2015;08:00;09:00;Asia/Tokyo;"A;B"\n',
    "timestamp\tlat\tlon\tduration (min)\n1427871600\t53,35 N\t6,26 W\t5\n42095.33\t1\t2\t9\n",
    "start,end,lat,lon,user\n2015-04-01T08:00:00+01:00,2015-04-01T09:00:00Z,35.6,139.7,u1\n",
]
_TIMES = [
    *("2015-04-01T08:00:00.5+01:00", "13/04/2015 8:00 pm", "20150401_0700_UTC", "1427871600.5"),
    *("Wed, 1st April 2015 at 8h05 GMT+1", "Apr 1, 2015 8 a.m.", "01-Apr-15", "42095,33"),
]
_GPX = """<gpx xmlns="urn:gpx"><trk><trkseg>
<trkpt lat="53.35" lon="-6.26"><time>2015-04-01T07:00:00Z</time><hr>80</hr></trkpt>
<trkpt lat="53.36" lon="179.9"><time>2015-04-01T07:10:00Z</time></trkpt>
</trkseg></trk></gpx>"""
_LIFELOG = """<users><user id="u1"><days>
<day date="2015-04-01"><minutes><minute id="480"><activity>run</activity></minute></minutes></day>
<day><date>2015-04-02</date><minutes>
<minute id="481"><location><name>Work</name><lat>53.35</lat><lon>-6.26</lon></location></minute>
<minute id="482"><bodymetrics><heart-rate>80</heart-rate><gsr>0.5</gsr></bodymetrics></minute>
</minutes></day></days></user></users>"""
_TOPIC = """title = "Tea"
text = ["a cup of tea"]
min_people = 1
window = 7
cluster_weights = [1, 0.3, 0.3, 1]
[weights]
visual = 1.5
"""
_FILTERS = """[filters]
since = 2015-04-01
until = "2015-04-02"
last_days = 3
hours = "08:00-12:30"
weekday = ["weekend"]
"""
_TOPICS = """<topics><topic id="1" uid="u1"><title>Tea</title>
<description>Find the moments when I was drinking tea.</description></topic></topics>"""
_SETTINGS = """timezone = "Europe/Dublin"
threads = 2
owner_level = 1
event_gap_minutes = 30.5
exclude = ["*/private/[a-c]*"]
camera_timezones = {"u1/*" = "Asia/Tokyo"}
video_clocks = {"*GoPro*" = "local"}
log_owners = {"*.csv" = "u1"}
[clock_offsets]
"u1/*" = [{offset_s = 60, since = 2015-04-01T08:00:00}]
"""
_RECORDS = [
    "topic,image,cluster\n001,u1/a.jpg,1\n2,b,L2\n",
    "1 Q0 a.jpg 1 0.9 run\n1 0 b 2\n",
    'Labels\npath;label;group\nu1/a.jpg;calm;1\n"u2/";loud;2\n',
    "image_id\timage_path\nu1_1\tu1/a.jpg\n",
]
_IMAGE_IDS = "<day><image><image-id>1</image-id><image-path>u1/a.jpg</image-path></image></day>"
_DECISION = '{"action": "split", "label": null, "frames": [{"frame_id": "a", "day": "2015-04-01"}]}'


def _exif():
    tags = exif(MORNING, "+01:00", (53.35, -6.26), MORNING, Make="Acme", Orientation=6)
    note = b"\x01\xf1\x03\x00" + bytes(18) + struct.pack("<6H", 0, 0, 8, 4, 1, 2015)
    more = {Base.SubsecTimeOriginal: "25", Base.Flash: 1, Base.FNumber: 2.8, Base.MakerNote: note}
    tags.get_ifd(IFD.Exif).update(more)
    return tags.tobytes()


def _pictures():
    image, described = picture(0, size=(32, 24)), {"exif": _exif(), "xmp": XMP.encode()}
    kinds = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF")
    deep = [encode(image.convert("L").convert(mode), "TIFF") for mode in ("I;16", "F")]
    return [encode(image, kind, **described) for kind in kinds] + deep


def _raws():
    tiff, preview = _exif()[6:], encode(picture(0, size=(32, 24)))
    cr3 = b"\0\0\0\x18ftypcrx " + b"".join(box + tiff for box in (b"CMT1", b"CMT2", b"CMT4"))
    return [start + preview + preview for start in (tiff, cr3, b"FUJIFILMCCD-RAW")]


def _recordings():
    tags = dict(line.split("=") for line in _VIDEO_TAGS.splitlines())
    frames = shot_frames(0, 3, size=(32, 32))
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            write_video(Path(folder, f"a.{kind}"), frames, metadata=tags)
            for kind in ("mp4", "mkv", "avi", "ts", "flv")
        ]
        paths.append(write_sound(Path(folder, "a.wav"), 0.02, metadata=tags))
        return [path.read_bytes() for path in paths]


@cache
def _model():
    parts = {"looks": {"weights": np.ones((2, 4))}}
    classifier = Classifier(["calm", "loud"], parts, Fusion(np.ones(1), np.ones((1, 2))))
    data = classifiers.Model("mood", Recipe("a/b", "c"), classifier, ["d"], {"f1": 1}).as_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return data[8:end], data[end:]


def _model_facts():
    return [json.loads(_model()[0])["__metadata__"]["stillery"]]


# Parsers. Each returns what the night's next step takes from it, if anything.


def _saved(name, data):
    (path := Path(name).absolute()).write_bytes(data)
    return path


def _picture(data, key="a.jpg"):
    formats.kind_by_signature(data[: formats.SIGNATURE_BYTES])
    found = pictures.decode(data, key, 16)
    assert found.pixels.size and found.pixels.shape[2] == 3
    return {"file": vars(found.metadata) | {"width": found.width, "height": found.height}}


def _described(data):
    try:
        return _picture(data)
    except BadFileError as error:
        raise AssertionError("damaged metadata cost the picture") from error.__cause__ or error


def _in_exif(data):
    return _described(encode(picture(0, size=(16, 16)), exif=b"Exif\0\0" + data[:60_000]))


def _in_xmp(data):
    (chunks := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", data.decode("latin-1"))
    return _described(encode(picture(0, size=(16, 16)), "PNG", pnginfo=chunks))


def _recording(data):
    with Video(io.BytesIO(data)) as video:
        assert math.isfinite(video.duration_s)
        list(track_cues(video, 0, 1))
        return {"file": read_facts(video, data)}


def _video_tags(data):
    with Video(io.BytesIO(_seeds("recording")[1])) as video:
        lines = data.decode(errors="replace").splitlines()
        video.container.metadata.update(line.partition("=")[::2] for line in lines)
        return {"file": read_facts(video, data)}


def _subtitles(data):
    cues = [cue._asdict() for cue in read_subtitles(data)]
    pa.Table.from_pylist(cues, schema_of(CUE))


def _log(kind, data):
    return {"spans": read_log(data, log_format(data[:HEAD_BYTES]) or kind, None)}


def _time(data):
    cells = pl.DataFrame({"line": [1], "start": [data.decode(errors="replace")]})
    read_times(cells, ["start"], "dmy").to_dicts()


def _name(data):
    # The longest key that S3 allows is 1,024 bytes, and the longest path on Linux 4,096.
    return {"file": {"key": data[:4096].decode(errors="replace")}}


def _topics(name, data):
    for topic in read_topics(_saved(name, data)):
        assert topic.summary_id and as_toml(topic)


def _settings(data):
    settings = load_settings(_saved("settings.toml", data), {})
    settings.model_dump_json()
    return {"settings": settings}


def _labels(data):
    keys = ["u1/a.jpg", "u2/b.jpg"]
    windows = pl.DataFrame(
        dict.fromkeys(("key", "window_id", "content_id", "picture_id", "event_id"), keys)
    )
    labelled_windows(benchmark_files.read_grouped_labels(_saved("labels.csv", data)), keys, windows)


def _records(read, name, data):
    read(_saved(name, data))


def _classifier(header):
    store = Location.parse(Path("store").absolute())
    data = len(header).to_bytes(8, "little") + header + _model()[1]
    store.write(classifiers.model_path("mood"), data)
    for model in classifiers.read_models(store):
        model.misfit(Recipe("a/b", "e"))
        pa.array([model.id, model.name, *model.classifier.labels, *model.content_ids], pa.string())


def _classifier_facts(data):
    facts = {"__metadata__": {"stillery": data.decode(errors="replace")}}
    _classifier(json.dumps(json.loads(_model()[0]) | facts).encode())


def _decision(data):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        store = Location.parse(Path(folder).absolute())
        decisions.add_entry(store, "events", {})
        next(Path(folder).rglob("*.json")).write_bytes(data)
        assert all(isinstance(entry, dict) for entry in decisions.read_entries(store, "events"))


@dataclass(frozen=True)
class Target:
    parse: Callable
    seeds: Callable | list
    is_binary: bool = False


TARGETS = {
    "picture": Target(_picture, _pictures, is_binary=True),
    "raw": Target(partial(_picture, key="a.nef"), _raws, is_binary=True),
    "exif": Target(_in_exif, lambda: [_exif()[6:]], is_binary=True),
    "xmp": Target(_in_xmp, [XMP, _ENTITIES + XMP]),
    "recording": Target(_recording, _recordings, is_binary=True),
    "video-tags": Target(_video_tags, [_VIDEO_TAGS, "date=2015-04-01\n", _STREAM_TIME]),
    "subtitles": Target(_subtitles, _SUBTITLES),
    "xmp-sidecar": Target(
        lambda data: {"sidecar": sidecars.read_xmp_sidecar(data)}, [XMP, _ENTITIES + XMP]
    ),
    "takeout": Target(lambda data: {"sidecar": sidecars.read_takeout_sidecar(data)}, [_TAKEOUT]),
    "names": Target(_name, _NAMES),
    "csv-log": Target(partial(_log, "csv"), _CSV_LOGS),
    "log-times": Target(_time, _TIMES),
    "gpx": Target(partial(_log, "gpx"), [_GPX, _ENTITIES + _GPX]),
    "lifelog-xml": Target(partial(_log, "xml"), [_LIFELOG, _ENTITIES + _LIFELOG]),
    "topic": Target(partial(_topics, "topic.toml"), [_TOPIC + _FILTERS]),
    "topics-xml": Target(partial(_topics, "topics.xml"), [_TOPICS, _ENTITIES + _TOPICS]),
    "run": Target(partial(_records, benchmark_files.read_run, "run.csv"), _RECORDS),
    "truth": Target(partial(_records, benchmark_files.read_truth, "truth.csv"), _RECORDS[:3]),
    "image-ids": Target(partial(_records, benchmark_files.read_image_ids, "ids.xml"), [_IMAGE_IDS]),
    "labels": Target(_labels, _RECORDS[2:3]),
    "settings": Target(_settings, [_SETTINGS]),
    "classifier": Target(_classifier, lambda: [_model()[0]]),
    "classifier-facts": Target(_classifier_facts, _model_facts),
    "decision": Target(_decision, [_DECISION]),
}


@cache
def _seeds(name):
    seeds = TARGETS[name].seeds
    seeds = seeds() if callable(seeds) else seeds
    return [seed.encode() if isinstance(seed, str) else seed for seed in seeds]


# The next step


def _table(rows, table):
    return pl.from_arrow(pa.Table.from_pylist(rows, table.file_schema))


def timeline(results):
    """Merge what was parsed as a night would, each result with an owner and pictures of its own."""
    settings = results[0].get("settings") or Settings()
    files, companions, logs = [], [], [pl.DataFrame(schema=SPANS).with_columns(key=pl.lit(""))]
    for number, result in enumerate(results):
        key, facts = f"u{number}/a.jpg", result.get("file", {})
        file = {"kind": "picture", "state": "ok", "modified": datetime(2020, 1, 1, tzinfo=UTC)}
        files.append(file | {"key": key, "content_id": key} | facts)
        if sidecar := result.get("sidecar"):
            ending = "xmp" if sidecar["kind"] == "xmp" else "json"
            companions.append(sidecar | {"key": f"{key}.{ending}"})
        if "spans" in result:
            logs.append(result["spans"].with_columns(key=pl.lit(f"u{number}/log"), user=None))
            files[-1]["exif_time"] = MORNING
    files = _table(files, schemas.ASSETS).unique("key", maintain_order=True)
    files = files.with_columns(owner=owners.owner(settings))
    worth_opening(files.select("key"), settings.exclude)
    spans = with_owners(pl.concat(logs, how="vertical_relaxed"), set(files["owner"]), settings)
    keyframes = files.filter(kind="video").select("content_id", position_s=0.0, picture_id="key")
    companions = _table(companions, schemas.COMPANIONS)
    frames = derive_frames(files, keyframes, companions, spans, settings, "/archive")[0]
    # Whoever reads the tables gets Python's datetimes, which end with the year 9999.
    spans.select("local_start", "utc_start").to_arrow().to_pylist()
    for frame in frames.to_arrow().to_pylist():
        local, utc = frame["local_time"], frame["utc_time"]
        assert not utc or abs(utc.replace(tzinfo=None) - local) < timedelta(days=1), "no such zone"
        assert abs(frame["lat"] or 0) <= 90 and abs(frame["lon"] or 0) <= 180, "not on Earth"
    return frames


# Running


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    # The number of the first input that showed each fault.
    faults: dict = field(default_factory=dict)
    slowest_s: float = 0


def _capped(work):
    """The timer's signal ends the process, which stops a loop in compiled code too."""
    signal.setitimer(signal.ITIMER_PROF, CPU_S)
    try:
        return "read", work()
    except StilleryError as error:
        # Pictures turn every error into a refusal, this one too.
        if isinstance(error.__cause__, RecursionError) and "picture" in str(error):
            return "fault", ("endless recursion", str(error))
        return "refused", None
    except (Exception, pl.exceptions.PanicException) as error:
        frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
        ours = [one for one in frames if "/stillery/" in one.filename] or frames
        place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
        return "fault", (f"{type(error).__name__} at {place}", str(error.__cause__ or error)[:150])
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _pass_on(results, send):
    """The next step is slow to start, so results go together, and are halved if it fails."""
    if not results:
        return
    send(("start", results[-1][0]))
    verdict, fault = _capped(partial(timeline, [result for _, result in results]))
    if verdict == "fault" and len(results) == 1:
        send(("fault", results[0][0], f"next step: {fault[0]}", fault[1]))
    elif verdict == "fault":
        _pass_on(results[: len(results) // 2], send)
        _pass_on(results[len(results) // 2 :], send)


def _child(pipe, folder):
    os.chdir(folder)
    os.environ["POLARS_MAX_THREADS"] = "1"  # Read at the first query.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.disable()
    towns._towns = cache(towns._towns)
    while True:
        name, seed, numbers, seconds = pipe.recv()
        results, end = [], time.process_time() + seconds
        for number in numbers:
            if time.process_time() > end:
                break
            parse = partial(TARGETS[name].parse, mutated(name, seed, number))
            pipe.send(("start", number))
            started = time.process_time()
            verdict, result = _capped(parse)
            pipe.send(("parsed", verdict, time.process_time() - started))
            if verdict == "fault":
                pipe.send(("fault", number, *result))
            elif result:
                results.append((number, result))
            if len(results) == _BATCH or name == "settings":
                _pass_on(results, pipe.send)
                results = []
        _pass_on(results, pipe.send)
        pipe.send(("done",))


class Fuzzer:
    """Keeps one child, and starts another when an input has killed it."""

    def __enter__(self):
        self._folder, self._process = tempfile.TemporaryDirectory(), None
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.join()
        self._folder.cleanup()

    def run(self, name, seed, inputs=10**9, seconds=math.inf):
        """Until either is used up. `seconds` are of CPU time."""
        outcome = Outcome()
        while not self._follow(name, seed, inputs, seconds, outcome):
            seconds -= CPU_S
        return outcome

    def _follow(self, name, seed, inputs, seconds, outcome):
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_child, args=(theirs, self._folder.name))
            self._process.start()
            theirs.close()
        self._pipe.send((name, seed, range(outcome.counts.total(), inputs), seconds))
        number = None
        try:
            while True:
                match self._pipe.recv():
                    case "start", number:
                        pass
                    case "parsed", verdict, took_s:
                        outcome.counts[verdict] += 1
                        outcome.slowest_s = max(outcome.slowest_s, took_s)
                    case "fault", at, kind, message:
                        outcome.faults.setdefault(kind, (at, message))
                    case _:
                        return True
        except (EOFError, ConnectionError):
            self._process.join()
            status, self._process = self._process.exitcode, None
            if number is None:
                raise RuntimeError("the child failed before its first input") from None
        cause = f"over {CPU_S} s" if status == -signal.SIGPROF else f"died with status {status}"
        is_parsing = number == outcome.counts.total()
        outcome.counts["fault"] += is_parsing
        step = "" if is_parsing else "next step, with the inputs up to this one"
        outcome.faults[f"{cause} at input {number}"] = (number, step)
        return False
