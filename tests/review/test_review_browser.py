import json
import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import stillery
from reviewing import MARKUP, make_archive, serving

CHROMIUM = shutil.which("chromium")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def url(tmp_path_factory, model, scheduler):
    folder = tmp_path_factory.mktemp("browser")
    archive = make_archive(folder / "archive")
    stillery.run(archive.root, folder / "store", model=model, scheduler=scheduler)
    with serving(folder / "store", folder / "log") as printed:
        yield printed


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, url):
    errors = []
    with browser.new_page(viewport={"width": 1280, "height": 600}) as page:
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)

        def visit(path, query=""):
            page.goto(url.replace("/?", f"{path}?{query}&"))
            return page

        yield visit
    assert errors == []


def frames_in(page, name):
    cards = page.get_by_role("list", name=name, exact=True).locator(".card")
    expect(page.locator(".results")).to_have_attribute("aria-busy", "false")
    return cards.evaluate_all("cards => cards.map(card => card.dataset.frame)")


def press(page, key, done):
    page.keyboard.press(key)
    expect(page.locator("#toast")).to_have_text(done)


def test_search_and_facets_keep_each_other_through_back_and_reload(visit):
    page = visit("/")
    total = page.locator(".state p")
    expect(page.locator(".card")).to_have_count(60)
    expect(page.locator(".card img[src]")).to_have_count(60)
    assert "token" not in page.url
    page.locator(".card").last.scroll_into_view_if_needed()
    expect(page.locator(".card").nth(72)).to_be_attached()

    page.get_by_role("group", name="Owner").get_by_role("button", name="ann").click()
    expect(total).to_have_text("72 frames")
    wednesday = page.get_by_role("group", name="Weekday").get_by_role("button", name="Wed")
    wednesday.click()
    expect(total).to_have_text("60 frames")
    page.keyboard.press("/")
    page.keyboard.type("red\n")
    on_wednesday = frames_in(page, "Frames")
    expect(total).not_to_have_text("60 frames")
    expect(wednesday).to_have_attribute("aria-pressed", "true")
    wednesday.click()
    assert page.url.endswith("?owner=ann&text=red")
    found = frames_in(page, "Frames")
    page.reload()
    assert frames_in(page, "Frames") == found
    expect(page.get_by_label("Search for anything")).to_have_value("red")
    page.go_back()
    expect(page.locator(".chip")).to_have_count(2)
    assert frames_in(page, "Frames") == on_wednesday

    page.get_by_label("and then").fill("green")
    page.keyboard.press("Enter")
    expect(page.locator(".pair").first.locator(".card")).to_have_count(2)


def test_a_frame_opens_steps_on_and_finds_its_like(visit):
    page = visit("/", "day=2015-04-02")
    page.get_by_role("link", name="080030.jpg").click()
    viewer = page.locator("#viewer")
    expect(viewer).to_contain_text("2 April 2015")
    expect(viewer.locator(".stage img")).to_have_js_property("naturalWidth", 96)
    page.keyboard.press("ArrowRight")
    expect(viewer).to_contain_text("080100.jpg")
    page.keyboard.press("l")
    expect(viewer).to_be_hidden()
    expect(page.get_by_role("button", name="Remove Like this frame")).to_be_visible()
    assert frames_in(page, "Frames")


def test_a_video_plays_from_its_shot(visit):
    page = visit("/", "day=2015-03-29")
    page.get_by_role("link", name=".mp4").filter(has_text=re.compile("0:0[23]")).first.click()
    video = page.locator("video")
    expect(video).to_have_js_property("ended", True)
    assert video.evaluate("video => video.played.start(0)") == pytest.approx(2, abs=0.1)


def test_a_video_that_browsers_cannot_play_gets_a_preview(visit):
    page = visit("/", "day=2015-03-28")
    page.get_by_role("link", name=".avi").first.click()
    expect(page.locator("video")).to_have_js_property("ended", True)


def test_a_summary_is_corrected_from_the_keyboard_and_exported(visit):
    page = visit("/summary", "day=2015-04-01&n=4")
    kept, *_ = frames_in(page, "Summary")
    page.keyboard.press("ArrowRight")
    press(page, "k", "Kept.")
    expect(page.locator(".kept")).to_have_attribute("data-frame", kept)
    before = frames_in(page, "Summary")
    page.keyboard.press("ArrowRight")
    dropped = page.locator(".card:focus-within").get_attribute("data-frame")
    press(page, "d", "Dropped.")
    assert dropped not in frames_in(page, "Summary")
    press(page, "u", "Undone.")
    assert frames_in(page, "Summary") == before
    press(page, "c", "Dropped the cluster.")

    page.keyboard.press("f")
    page.keyboard.type("green\n")
    added = page.locator("[aria-label='Frames to add'] .card:focus-within")
    added = added.get_attribute("data-frame")
    press(page, "a", "Added.")
    final = frames_in(page, "Summary")
    assert added in final
    page.reload()
    assert frames_in(page, "Summary") == final
    with page.expect_download() as download:
        page.get_by_role("button", name="JSON").click()
    assert [frame["frame_id"] for frame in json.loads(download.value.path().read_text())] == final
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()


def test_events_are_edited_and_names_stay_text(visit):
    page = visit("/events", "day=2015-04-01")
    events = page.locator(".what")
    page.get_by_role("button", name="Split…").first.click()
    page.get_by_role("button", name="Split before").nth(9).click()
    expect(events).to_have_count(3)
    expect(events.first).to_contain_text("10 frames")
    page.keyboard.press("r")
    page.keyboard.type(f"{MARKUP}\n")
    expect(events.first.locator("h3")).to_have_text(MARKUP)
    press(page, "m", "Merged.")
    expect(events).to_have_count(2)
    page.keyboard.press("u")
    expect(events).to_have_count(3)


def test_a_wrong_filter_is_explained_and_can_be_removed(browser, url):
    with browser.new_page() as page:
        page.goto(f"{url}&owner=anne")
        expect(page.get_by_role("alert")).to_contain_text("The store has no owner 'anne'")
        page.get_by_role("button", name="Remove Owner: anne").click()
        expect(page.locator(".card").first).to_be_visible()


def test_every_page_fits_a_phone(visit):
    for path in ("/", "/summary", "/events", "/operations"):
        page = visit(path)
        page.set_viewport_size({"width": 360, "height": 700})
        expect(page.locator(".results")).to_have_attribute("aria-busy", "false")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.get_by_role("cell", name=f"bob/{MARKUP}-bad.jpg")).to_be_visible()


def test_a_browsers_cookie_is_useless_alone_and_a_new_tab_works(browser, url):
    root = url.partition("/?")[0]
    with browser.new_context() as context:
        first, second = context.new_page(), context.new_page()
        first.goto(f"{url}&owner=ann")
        frame_id, *_ = frames_in(first, "Frames")
        assert first.url == f"{root}/?owner=ann"
        second.goto(f"{root}/?frame={frame_id}")
        expect(second.locator(".stage img")).to_have_js_property("naturalWidth", 96)
        ((name, value),) = ((one["name"], one["value"]) for one in context.cookies())
    with httpx.Client(base_url=root, cookies={name: value}, trust_env=False) as other:
        for query in ({}, {"access": value}, {"token": value}):
            assert other.post("/api/explore", params=query, json={}).status_code == 401
            wanted = query | {"frame_id": frame_id}
            assert other.get("/media/picture", params=wanted).status_code == 401


@pytest.mark.parametrize(("path", "name"), [("/", "Frames"), ("/summary", "Summary")])
def test_a_chip_shows_what_was_understood_and_undoes_it(visit, path, name):
    page = visit(path, "text=on+Thursday")
    chip = page.get_by_role("button", name="Remove on Thursday: Thursday")
    expect(chip).to_be_visible()
    assert 0 < len(frames_in(page, name)) <= 12
    chip.click()
    expect(page.get_by_role("searchbox").first).to_have_value('"on Thursday"')
    frames_in(page, name)
    expect(chip).to_have_count(0)
