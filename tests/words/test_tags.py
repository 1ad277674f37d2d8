"""What files and their sidecars say of themselves."""

import json
from datetime import timedelta

import polars as pl
import pytest
from PIL import PngImagePlugin

import stillery
from archives import MORNING, encode, exif, picture, raw_file, table
from stillery.frames import merge
from stillery.ingest.sidecars import read_takeout_sidecar, read_xmp_sidecar
from stillery.media.pictures import decode, left_for_gpu, undecoded_metadata
from stillery.media.tags import MAX_CHARACTERS
from traces import traces
from videos import joined_shots, write_video

SPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "ms": "http://ns.microsoft.com/photo/1.0/",
    **{name: f"http://example.com/{name}/" for name in ("dc", "xmp", "lr", "dk", "rs", "mp", "mm")},
}


def xmp(*elements, attributes=""):
    spaces = " ".join(f'xmlns:{name}="{url}"' for name, url in SPACES.items())
    body = f"<rdf:Description {attributes}>{''.join(elements)}</rdf:Description>"
    packet = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {spaces}>{body}</rdf:RDF></x:xmpmeta>'
    return packet.encode()


def bag(name, *items):
    items = "".join(one if one.startswith("<") else f"<rdf:li>{one}</rdf:li>" for one in items)
    return f"<{name}><rdf:Bag>{items}</rdf:Bag></{name}>"


def jpeg(seed=0, iptc=(), packet=b"", **tags):
    taken = MORNING + timedelta(minutes=seed)
    data = encode(picture(seed), exif=exif(taken, **tags), xmp=packet)
    records = b"".join(bytes([28, 2, n]) + len(text).to_bytes(2) + text for n, text in iptc)
    block = b"Photoshop 3.0\08BIM\4\4\0\0" + len(records).to_bytes(4) + records
    return data[:2] + b"\xff\xed" + (len(block) + 2).to_bytes(2) + block + data[2:]


def windows(text):
    return f"{text}\0".encode("utf-16-le")


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (
            xmp(
                bag("dc:subject", "Oslo", "AC/DC", "darktable|format|jpg", " "),
                bag("lr:hierarchicalSubject", "Places|Norway|oslo"),
                bag("dk:TagsList", "Pets/Rex", "_Digikam_Internal_Tags_/Pick Label None"),
            ),
            {"keyword": ["Oslo", "AC/DC", "Places", "Norway", "Pets", "Rex"]},
        ),
        (
            xmp(bag("dc:title", "Ski &amp; sun", "Ski og sol"), attributes='dc:description="A\nb"'),
            {"title": ["Ski & sun", "Ski og sol"], "description": ["A b"]},
        ),
        (
            xmp(
                "<rs:Regions>",
                bag(
                    "rs:RegionList",
                    '<rdf:li><rdf:Description rs:Name="Zoë" rs:Type="Face"/></rdf:li>',
                    "<rdf:li><rs:Name>Rex</rs:Name><rs:Type>Pet</rs:Type></rdf:li>",
                    '<rdf:li rs:Name="AF point" rs:Type="Focus"/>',
                    '<rdf:li rs:Name="Unknown" rs:Type="Face"/>',
                ),
                "</rs:Regions><mp:RegionInfo>",
                bag("mp:Regions", '<rdf:li mp:PersonDisplayName="Bo"/>'),
                "</mp:RegionInfo>",
                bag("mp:PersonInImage", "Ann", "Bo"),
            ),
            {"person": ["Zoë", "Bo", "Ann"], "keyword": ["Rex"]},
        ),
        (xmp(bag("mm:Pantry", '<rdf:li dc:title="Stock photo" xmp:Rating="5"/>')), {}),
        (xmp(attributes='ms:Rating="1" xmp:Rating="4.0"'), {"rating": 4}),
        (xmp(attributes='ms:Rating="99"'), {"rating": 5}),
        (xmp(attributes='xmp:Rating="-1"'), {"rating": -1}),
        (xmp(attributes='xmp:Rating="many"'), {}),
    ],
)
def test_xmp_reads_the_same_in_a_file_and_beside_it(packet, expected):
    read = [read_xmp_sidecar(packet)["tags"], left_for_gpu(jpeg(packet=packet), "a").metadata.tags]
    for format in ("JPEG", "WEBP"):
        data = encode(picture(0), format, xmp=packet)
        read += [decode(data, "a", 32).metadata.tags, undecoded_metadata(data, "a").tags]
    assert list(map(json.loads, read)) == [expected] * 6


def test_older_kinds_of_tags():
    def read(data):
        return json.loads(decode(data, "a", 32).metadata.tags)

    long = "A very long title, of which IPTC has room for no more than a part"
    iptc = [(25, "Köln".encode()), (25, "café".encode("cp1252")), (5, long[:32].encode())]
    tags = {"XPKeywords": windows("東京;köln"), "XPComment": windows("Mum’s"), "Rating": 3}  # noqa: RUF001
    data = jpeg(0, iptc, xmp(bag("dc:title", long)), ImageDescription="Tromsø".encode(), **tags)
    assert read(data) == {
        "title": [long],
        "keyword": ["Köln", "café", "東京"],
        "description": ["Mum’s", "Tromsø"],  # noqa: RUF001
        "rating": 3,
    }
    (text := PngImagePlugin.PngInfo()).add_text("Title", "Plan")
    assert read(encode(picture(0), "PNG", pnginfo=text)) == {"title": ["Plan"]}


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        *((text, False) for text in ("OLYMPUS DIGITAL CAMERA  ", "default", "SONY DSC", "dav")),
        *((text, False) for text in (r"DCIM\100MEDIA\DJI_0001.JPG", "Acme Z3", "IMG_0012", "---")),
        *((text, True) for text in ("Mount Olympus", "My first digital camera", "Dave", "Z3 trip")),
    ],
)
def test_what_a_camera_writes_is_no_description(text, is_kept):
    tags = decode(jpeg(ImageDescription=text, Make="ACME", Model="Z3"), "a", 32).metadata.tags
    assert json.loads(tags) == ({"description": [text]} if is_kept else {})


def test_odd_and_endless_values_cost_nothing_else():
    said = {"geoData": {}, "description": "a\ud800\0" + "b" * 200_000, "tags": [1, "x"]}
    said |= {"people": [{"name": None}, 3, {"name": "Ann"}], "title": "a.jpg"}
    assert json.loads(read_takeout_sidecar(json.dumps(said).encode())["tags"]) == {
        "description": ["a " + "b" * (MAX_CHARACTERS - 2)],
        "person": ["Ann"],
        "keyword": ["x"],
    }
    many = [f"bird {number}" for number in range(5000)]
    assert json.loads(read_xmp_sidecar(xmp(bag("dc:subject", *many)))["tags"])["keyword"] == many


def fill(archive):
    archive.write("a.jpg", jpeg(0, packet=xmp(bag("dc:subject", "quokka"), attributes=RATED)))
    archive.write("b.jpg", jpeg(1, Rating=0))
    said = {"geoData": {}, "people": [{"name": "Xanthe"}], "favorited": True}
    archive.write("b.jpg.json", json.dumps(said))
    archive.write("c.jpg", jpeg(2))
    archive.write("c.nef", raw_file(picture(9), exif(MORNING + timedelta(minutes=2))))
    archive.write("c.nef.xmp", xmp(bag("dc:title", "Wombat"), attributes='xmp:Rating="2"'))
    # Enough on another day that a night does not work everything out again.
    archive.clip(MORNING + timedelta(days=9), 8)
    tags = {"creation_time": "2015-04-03T12:00:00Z", "title": "Regatta", "keywords": "sea, boats"}
    write_video(archive.root / "d.mp4", joined_shots([20, 20]), metadata=tags)
    packet = xmp(attributes=RATED)
    box = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + packet
    archive.write("d.mp4", (archive.root / "d.mp4").read_bytes() + (len(box) + 4).to_bytes(4) + box)


RATED = 'xmp:Rating="4"'
WORDS = {
    ("a.jpg", "keyword", "quokka"),
    ("b.jpg", "person", "Xanthe"),
    ("c.nef", "title", "Wombat"),
    ("d.mp4", "title", "Regatta"),
    ("d.mp4", "keyword", "sea"),
    ("d.mp4", "keyword", "boats"),
}


def words(store):
    return {(row["key"], row["field"], row["text"]) for row in table(store, "tags")}


def test_tags_follow_their_files_until_they_are_forgotten(archive, store, run, forget):
    def rated(condition):
        return sorted(hit["key"] for hit in stillery.search(store, "x", where=condition, n=50))

    fill(archive)
    run(folders="albums")
    assert words(store) == WORDS
    assert set(rated("rating >= 4")) == {"a.jpg", "b.jpg", "d.mp4"}
    assert rated("rating = 2") == ["c.jpg"]
    assert not set(rated("rating = 0")) & {"a.jpg", "b.jpg", "c.jpg", "d.mp4"}

    archive.write("a.jpg", jpeg(0, packet=xmp(bag("dc:subject", "numbat"))))
    archive.write("d.xmp", xmp(attributes='xmp:Rating="0"'))
    assert run()["embedded"] == 0
    archive.write("c.nef.xmp", xmp(bag("dc:title", "Bilby")))
    assert run()["to_read"] == 0
    assert words(store) ^ WORDS == {
        *(("a.jpg", "keyword", text) for text in ("quokka", "numbat")),
        *(("c.nef", "title", text) for text in ("Wombat", "Bilby")),
    }
    assert rated("rating > 0") == ["b.jpg"]

    forget(key=["a.jpg", "b.jpg", "c.jpg"])
    assert traces(store, {"quokka", "numbat", "Xanthe", "Wombat", "Bilby"}) == []
    assert words(store) == {row for row in WORDS if row[0] == "d.mp4"}


def test_a_store_without_tags_gains_them_within_its_budget(archive, store, run, monkeypatch):
    fill(archive)
    with monkeypatch.context() as patch:  # As format 3 left it.
        unread, write = pl.lit(None, pl.String).alias("tags"), merge.with_notes
        patch.setattr(merge, "with_older_tags", lambda _, rows: rows.with_columns(unread))
        patch.setattr(merge, "with_notes", lambda *given: write(*given).with_columns(unread))
        patch.setattr("stillery.stages.extract.read_older_tags", lambda *_: 0)
        run(folders="albums")
    with pytest.raises(stillery.UsageError, match="no `rating` yet"):
        stillery.search(store, "x", where="rating > 0")
    archive.move("a.jpg", "e.jpg")
    first, second = run(budget_gigabytes=5e-6), run()
    assert 0 < first["unread_tags"] < 13
    assert (first["embedded"], second["to_read"], second["unread_tags"]) == (0, 0, 0)
    assert words(store) == {(key.replace("a.", "e."), *rest) for key, *rest in WORDS}
