from datetime import timedelta
from urllib.parse import urldefrag

from lxml import html

from archives import BLUE, MORNING


def test_every_link_and_picture_works_from_disk(archive, store, run):
    for days in (0, 1, 40):
        archive.clip(MORNING + timedelta(days=days), 4)
        archive.clip(MORNING + timedelta(days=days, hours=3), 4, BLUE)
    archive.photo("scan.jpg")
    run()
    pages = {path: html.parse(path).getroot() for path in (store / "site").rglob("*.html")}
    assert {str(path.relative_to(store / "site")) for path in pages} == {
        *(
            "index.html",
            "scenes.html",
            "topics.html",
            "time.html",
            "months/2015-04.html",
            "months/2015-05.html",
        ),
        *(f"days/{day}.html" for day in ("2015-04-01", "2015-04-02", "2015-05-11", "undated")),
    }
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
    day = pages[store / "site/days/2015-04-01.html"]
    assert day.xpath("//div[@class='when']/text()") == ["08:00", "11:00"]


def test_names_stay_text(archive, store, run):
    owner = '<img src=x onerror="alert(1)">'
    archive.photo(f'{owner}/"><script>.jpg', taken=MORNING)
    archive.photo("bob/a.jpg", taken=MORNING)
    run(places=["<script>shed"])
    for path in (store / "site").rglob("*.html"):
        assert not html.parse(path).xpath("//script | //@onerror")
    assert owner in html.parse(store / "site/days/2015-04-01.html").xpath("//h2/text()")
