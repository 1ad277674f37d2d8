"""A short seeded pass of the fuzzer, and the faults that longer ones have found."""

import struct
import tracemalloc
from datetime import datetime

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

import fuzzing
from archives import MORNING, encode, exif, picture
from stillery.errors import BadFileError, StilleryError, UsageError
from stillery.ingest.logs.reader import log_format, read_log
from stillery.ingest.sidecars import read_xmp_sidecar
from stillery.media.container import _avchd_time
from stillery.media.pictures import decode
from stillery.media.subtitles import read_subtitles
from stillery.summaries.topics import read_topics

INPUTS = 20
ENTITY = '<!DOCTYPE x [<!ENTITY a "b">]>'


@pytest.fixture(scope="module")
def fuzzer():
    with fuzzing.Fuzzer() as fuzzer:
        yield fuzzer


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_damaged_input_is_read_or_refused(fuzzer, target):
    outcome = fuzzer.run(target, seed=0, inputs=INPUTS)
    assert outcome.faults == {}
    assert outcome.counts.total() == INPUTS
    assert outcome.counts["read"] > 0


def log(text):
    return read_log(text.encode(), log_format(text.encode()), None)


def headings(count):
    return "start,place," + ",".join(f"c{number}" for number in range(count)) + "\n"


BAD_LOGS = {
    "cannot read '2015-04-01T07:999": f"start,place\n2015-04-01T07:{'9' * 400},Work",
    "line 2: its time is outside the years": "start,place\n9999-12-31 24:00,Work",
    "line 3: its time is outside": "start,place\n2015-04-01,Work\n0001-01-01 00:00+14:00,Work",
    "ends before it starts": "start,end,place\n9999-12-31 24:00,2015-01-01 08:00,Work",
    "'Zurich' is not a time zone": "start,place,tz\n2015-04-01 08:00,Work,Zurich",
    "limit of 1,000 columns": headings(1000),
    "far too short for its 902 headings": headings(900) + "2015-04-01 08:00,Work\n" * 300,
}


@pytest.mark.parametrize("problem", BAD_LOGS)
def test_bad_logs_are_refused(problem):
    with pytest.raises(BadFileError, match=problem):
        log(BAD_LOGS[problem])


def test_short_rows_and_open_ends_are_read():
    assert log(headings(100) + "2015-04-01 08:00,Work\n" * 3000).height == 3000
    assert log("start,end,place\n2015-04-01,9999-12-31,Home")["place"].to_list() == ["Home"]


def test_a_track_may_start_with_the_calendar():
    point = '<trkpt lat="1" lon="2"><time>0001-01-01T00:00:00Z</time></trkpt>'
    assert log(f"<gpx>{point}</gpx>")["utc_start"].to_list() == [datetime.min]


def test_a_wrong_date_in_a_log_is_no_zone():
    spans = log("utc,local_time,place\n0001-01-01 07:00,2015-04-01 08:00,Work")
    (frame,) = fuzzing.timeline([{"spans": spans}]).to_dicts()
    assert (frame["local_time"], frame["utc_time"], frame["place"]) == (MORNING, None, "Work")


def test_a_jpeg_that_ends_in_its_last_header_is_truncated():
    data = encode(picture(0))
    header = data[: data.index(b"\xff\xda")]
    with pytest.raises(BadFileError, match=r"[Tt]runcated"):
        decode(header + b"\xff\xda\x00\x08\x01\x01\x01", "a.jpg", 16)


def test_a_false_preview_of_absurd_size_is_passed_over():
    preview = encode(picture(0))
    at = preview.index(b"\xff\xc0") + 5
    false = preview[:at] + struct.pack(">2H", 65535, 65535) + preview[at + 4 :]
    assert decode(b"FUJIFILMCCD-RAW" + false + preview, "a.raf", 16).width == 96


def test_a_gps_time_past_the_calendar_does_not_cost_the_picture():
    tags = exif(MORNING, gps_time=datetime(9999, 12, 31))
    tags.get_ifd(IFD.GPSInfo)[GPS.GPSTimeStamp] = (23, 59, 59.9999)
    metadata = decode(encode(picture(0), exif=tags), "a.jpg", 16).metadata
    assert (metadata.exif_time, metadata.gps_time) == (MORNING, None)


def test_an_infinite_sample_does_not_blacken_the_others():
    samples = np.array([[0.5, np.inf, np.nan, -np.inf]], np.float32)
    pixels = decode(encode(Image.fromarray(samples), "TIFF"), "a.tif", 16).pixels
    assert pixels[0, :, 0].tolist() == [128, 255, 0, 0]


def test_deep_samples_are_scaled_in_strips():
    samples = np.zeros((2000, 4000), np.float32)
    samples[0], samples[-1] = 100, 255
    data = encode(Image.fromarray(samples), "TIFF", compression="tiff_deflate")
    tracemalloc.start()
    try:
        pixels = decode(data, "a.tif", 2000).pixels
        assert tracemalloc.get_traced_memory()[1] < 2 * samples.nbytes
    finally:
        tracemalloc.stop()
    assert pixels[[0, 1000, -1], 0, 0].tolist() == [100, 0, 255]


def test_a_camcorder_time_is_sought_among_255_entries_only():
    time = b"\x18\x02\x20\x15\x04\x19\x01\x08\x00\x00"
    assert _avchd_time(b"MDPM\xff" + b"entry" * 253 + time) == MORNING
    assert _avchd_time(b"MDPM\xff" + b"entry" * 256 + time) is None


def test_a_character_number_of_thousands_of_digits():
    (cue,) = read_subtitles(f"0:01 --> 0:02\nTea &#38; &#{'9' * 5000};".encode())
    assert cue.text == "Tea & \ufffd"


def test_too_many_attributes():
    attributes = " ".join(f'a{number}="1"' for number in range(2001))
    with pytest.raises(BadFileError, match="more than 2,000 attributes"):
        read_xmp_sidecar(f"<a {attributes}/>".encode())


def test_entities_are_no_elements(tmp_path):
    (file := tmp_path / "a.xml").write_text(f'{ENTITY}<topic id="1">&a;<title>Tea</title></topic>')
    assert read_topics(file)[0].text == ["Tea"]
    day = '<day date="2015-04-01"><minute id="1">&a;<activity>run</activity></minute></day>'
    assert log(ENTITY + day).select("activity", "context").rows() == [("run", None)]


def test_a_topic_cannot_ask_for_any_number_of_people(tmp_path):
    (file := tmp_path / "a.toml").write_text(f"min_people = {'9' * 400}")
    with pytest.raises(UsageError, match="min_people"):
        read_topics(file)


BAD_FILES = [
    ("settings", 'timezone = "Factory"', "not a time zone"),
    ("settings", "owner_level = 9999999999", "owner_level"),
    ("settings", f"exclude = {'[' * 5000}", "as UTF-8 TOML"),
    ("settings", f"{'a.' * 200}a = 1", "over 100 parts"),
    ("settings", f'exclude = ["{"a?" * 100_000}"]', "too many or too long"),
    ("topic", f"window = 0x{'f' * 5000}", "1,000 digits"),
    ("run", f"1,{'a' * 200_000}", "line 1: field larger"),
    ("decision", "1", "is damaged"),
    ("decision", "[" * 5000, "is damaged"),
]


@pytest.mark.parametrize(("target", "text", "problem"), BAD_FILES, ids=lambda text: text[:20])
def test_bad_files_are_refused(tmp_path, monkeypatch, target, text, problem):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StilleryError, match=problem):
        fuzzing.timeline([fuzzing.TARGETS[target].parse(text.encode())])


@pytest.mark.parametrize(
    "damage", [('"revision"', '"other"'), ('"calm"', "1"), ("{", "[" * 5000)], ids=range(3)
)
def test_a_damaged_classifier_is_skipped(tmp_path, monkeypatch, caplog, damage):
    monkeypatch.chdir(tmp_path)
    target = fuzzing.TARGETS["classifier-facts"]
    target.parse(target.seeds()[0].replace(*damage).encode())
    assert "is damaged, and is skipped" in caplog.text
