from datetime import timedelta
from urllib.parse import urldefrag

import pytest
from lxml import html
from PIL import Image

from archives import BLUE, MORNING, RED, files_in
from stillery.site.storyboards import CARDS_PER_PAGE
from videos import joined_shots, shot_frames, write_video


def linked_pages(store):
    """Every page, after checking that all are reached and that no link is dead."""
    pages = {path: html.parse(path).getroot() for path in (store / "site").rglob("*.html")}
    reached = set()
    for path, page in pages.items():
        for link in page.xpath("//@href | //@src"):
            if not link.startswith("data:"):
                name, anchor = urldefrag(link)
                target = (path.parent / name).resolve() if name else path
                assert target.is_file(), (path, link)
                assert not anchor or pages[target].get_element_by_id(anchor) is not None
                reached.add(target)
    assert reached >= pages.keys()
    return pages


def test_every_link_and_picture_works_from_disk(archive, store, run):
    for days in (0, 1, 40):
        archive.clip(MORNING + timedelta(days=days), 4)
        archive.clip(MORNING + timedelta(days=days, hours=3), 4, BLUE)
    archive.photo("scan.jpg")
    run()
    pages = linked_pages(store)
    assert {str(path.relative_to(store / "site")) for path in pages} == {
        *(
            "index.html",
            "scenes.html",
            "themes.html",
            "topics.html",
            "time.html",
            "videos/index.html",
            "clocks/index.html",
            "months/2015-04.html",
            "months/2015-05.html",
            "years/2015.html",
        ),
        *(f"days/{day}.html" for day in ("2015-04-01", "2015-04-02", "2015-05-11", "undated")),
    }
    day = pages[store / "site/days/2015-04-01.html"]
    assert day.xpath("//div[@class='when']/text()") == ["08:00", "11:00"]
    assert "4 min recorded" in day.text_content()
    assert "4 min" in pages[store / "site/time.html"].xpath("//small/text()")


def test_a_long_day_keeps_most_key_frames_in_files_that_a_change_leaves_alone(archive, store, run):
    keys = [archive.photo(f"{n}.jpg", taken=MORNING + timedelta(minutes=15 * n)) for n in range(50)]
    run(event_gap_minutes=10)
    before = files_in(store / "site/stills")
    assert len(before) == 10

    archive.remove(keys[-1])
    archive.photo("late.jpg", taken=MORNING + timedelta(hours=14))
    run()
    after = files_in(store / "site/stills")
    assert len(after) == 10 and len(before.items() & after.items()) == 9

    min(after).unlink()
    run()
    assert len(linked_pages(store)[store / "site/days/2015-04-01.html"].xpath("//img")) == 50


def test_cameras_that_were_together_get_lanes_and_clocks(archive, store, run):
    archive.look(MORNING, range(4), "alice/")
    run(owner_level=1)
    assert ".to-clocks { display: none" in (store / "site/style.css").read_text()

    archive.look(MORNING - timedelta(days=1, hours=1), range(4, 8), "bob/")
    run(owner_level=1, clock_offsets={"bob/*": 90_000})
    pages = linked_pages(store)
    day, clocks = pages[store / "site/days/2015-04-01.html"], store / "site/clocks/index.html"
    assert len(day.xpath("//div[@class='lanes']/div[@class='lane']/a")) == 2
    assert day.xpath("//ol[@class='meetings']//a/text()[normalize-space()]") == ["\nalice", "\nbob"]
    assert pages[clocks].xpath("//b[@class='moved']")[0].text.split() == ["+1", "d", "1", "h"]
    assert ".to-clocks" not in (store / "site/style.css").read_text()

    written = clocks.stat().st_mtime_ns
    run(owner_level=1, clock_offsets={"bob/*": 90_000}, keyframes=2)
    assert clocks.stat().st_mtime_ns == written


def test_names_stay_text(archive, store, run):
    owner = '<img src=x onerror="alert(1)">'
    archive.photo(f'{owner}/"><script>.jpg', taken=MORNING)
    archive.photo("bob/a.jpg", taken=MORNING)
    write_video(archive.root / owner / '"><script>.mp4', joined_shots([30]))
    archive.write(f'{owner}/"><script>.srt', "1\n00:00:00,000 --> 00:00:01,000\n&lt;script&gt;\n")
    run(places=["<script>shed"])
    for path in (store / "site").rglob("*.html"):
        assert not html.parse(path).xpath("//script | //@onerror")
    assert owner in html.parse(store / "site/days/2015-04-01.html").xpath("//h2/text()")


def test_storyboards_follow_their_videos(archive, store, run, tmp_path):
    frames = shot_frames(1, 50, RED) + shot_frames(2, 150, BLUE)
    write_video(
        archive.root / "trip.mp4", frames, metadata={"creation_time": "2015-04-01T12:00:00Z"}
    )
    archive.write("zcopy.mp4", (archive.root / "trip.mp4").read_bytes())
    archive.write("trip.srt", "1\n00:00:03,000 --> 00:00:04,000\nAt the lake\n")
    archive.photo("a.jpg", taken=MORNING + timedelta(days=1))
    (topic := tmp_path / "all.toml").write_text('title = "All"')
    run(topics=[topic])
    pages, site = linked_pages(store), store / "site"
    (link,) = pages[site / "videos/index.html"].xpath("//ol//a/@href")
    assert "trip" not in link
    board = pages[path := site / "videos" / link]
    assert board.xpath("//li[b]/small/text()") == ["0:00\N{EN DASH}0:02", "0:02\N{EN DASH}0:08"]
    assert board.xpath("//li[b='Shot 2']/q/text()") == ["At the lake"]
    bar = Image.open(path.with_suffix(".png"))
    assert bar.getpixel((240, 0)) == pytest.approx(RED, abs=20)
    assert bar.getpixel((260, 0)) == pytest.approx(BLUE, abs=20)
    for name in ("days/2015-04-01.html", "topics.html"):
        marked = pages[site / name].xpath("//a[span[@class='at']]")
        assert marked
        for still in marked:
            card = board.get_element_by_id(urldefrag(still.get("href")).fragment)
            assert card.findtext("span") == still.findtext("span")
    assert "frames" in pages[site / "days/2015-04-01.html"].findtext(".//header/p")
    assert "1 photo" in pages[site / "days/2015-04-02.html"].findtext(".//header/p")

    before = files_in(site / "videos")
    archive.photo("b.jpg", taken=MORNING + timedelta(days=2))
    run()
    assert files_in(site / "videos") == before
    archive.write("trip.srt", "1\n00:00:03,000 --> 00:00:04,000\nAt the seaside\n")
    run()
    assert "At the seaside" in path.read_text()
    archive.remove("trip.mp4", "zcopy.mp4")
    run()
    assert [file.name for file in files_in(site / "videos")] == ["index.html"]


def test_a_long_storyboard_has_several_pages(archive, store, run):
    write_video(archive.root / "long.mp4", joined_shots([25] * (CARDS_PER_PAGE + 10)))
    run()
    cards = [page.xpath("//ol[@class='board']/li") for page in linked_pages(store).values()]
    assert sorted(len(some) for some in cards if some) == [10, CARDS_PER_PAGE]
