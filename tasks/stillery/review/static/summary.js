// Summary: keep, drop and add frames. Each decision is saved at once, and the rest refills.

import { changed, current, filtersOf, go } from "./address.js";
import {
  button,
  changer,
  el,
  fill,
  form,
  loader,
  notice,
  searchBox,
  select,
  toast,
} from "./dom.js";
import { filterChips, sentenceChips } from "./facets.js";
import { card } from "./frames.js";
import { ask, download } from "./server.js";
import { counted, joined } from "./words.js";

const USUAL_COUNT = "10";
const REFILLS = [
  ["first", "Refill from the first clusters"],
  ["recluster", "Refill by clustering again"],
];
const DONE = {
  keep: "Kept.",
  drop: "Dropped.",
  drop_cluster: "Dropped the cluster.",
  add: "Added.",
};
const FINDS_SHOWN = 12;
const FORMATS = {
  sheet: "Contact sheet",
  skim: "Film",
  csv: "CSV",
  json: "JSON",
  imageclef: "ImageCLEF run",
  "time-use": "Time use",
};
const SHOT_FORMATS = { vtt: "WebVTT chapters", edl: "Edit lists", v3c: "V3C" };

export function summaryPage() {
  const text = searchBox("What should the summary be about?", "/");
  const count = el("input", {
    type: "number",
    min: 1,
    max: 200,
    required: true,
    "aria-label": "Number of frames",
  });
  const refill = select(REFILLS, {
    "aria-label": "Refill",
    onchange: () => correct("summary", { refill: refill.value }, "Saved the way to refill."),
  });
  const total = el("p", { role: "status" });
  const chips = el("div.row.grow");
  const undo = button("Undo", () => correct("summary/undo", {}, "Undone."), "u", {
    disabled: true,
  });
  const results = el("div.results");
  const wanted = searchBox("Find a frame to add", "f");
  const finds = el("div");
  const downloads = el("div.row");
  const saved = el("div.row");
  const [load, loadFinds, loadSaved, change] = [
    loader(results),
    loader(finds),
    loader(saved),
    changer(results),
  ];
  let question;

  function summarize() {
    const words = text.value.trim();
    const savedId = question.saved && !words ? question.saved : null;
    go(changed({ text: words, n: count.value !== USUAL_COUNT && count.value, saved: savedId }));
  }

  function correct(path, decision, done) {
    const asked = question;
    undo.disabled = false; // An undo may queue up behind this change.
    change(async () => {
      const summary = await ask(path, { ...asked, ...decision });
      if (asked === question) show(summary);
      toast(done);
      showSaved();
    });
  }

  function decision(frame, action, label, key, attributes) {
    return button(
      label,
      () => correct("summary/decide", { action, frame_id: frame.frame_id }, DONE[action]),
      key,
      attributes,
    );
  }

  function choice(frame) {
    const made = card(
      frame,
      decision(frame, "keep", frame.is_kept ? "Kept" : "Keep", "k", { disabled: frame.is_kept }),
      decision(frame, "drop", "Drop", "d"),
      decision(frame, "drop_cluster", "Drop cluster", "c"),
    );
    made.classList.toggle("kept", frame.is_kept);
    return made;
  }

  function show({ title, frames, can_undo, has_videos, understood, refill: savedRefill }) {
    fill(chips, sentenceChips(understood), filterChips(current()));
    const focused = document.activeElement.closest(".results .card");
    const place = focused && [...focused.parentNode.children].indexOf(focused);
    const cards = frames.map(choice);
    const empty = notice(
      "Nothing matches",
      "Try other words or fewer filters, or add frames from a search below.",
    );
    fill(results, cards.length ? el("ol.cards.chosen", { "aria-label": "Summary" }, cards) : empty);
    fill(
      total,
      joined(
        question.saved && title,
        counted(cards.length, "frame"),
        `${frames.filter((frame) => frame.is_kept).length} kept`,
      ),
    );
    fill(
      downloads,
      Object.entries({ ...FORMATS, ...(has_videos && SHOT_FORMATS) }).map(downloadButton),
    );
    [undo.disabled, refill.value] = [!can_undo, savedRefill];
    if (!focused) return;
    const next =
      cards.find((one) => one.dataset.frame === focused.dataset.frame) ??
      cards[place] ??
      cards.at(-1);
    next?.querySelector(".picture").focus();
  }

  function downloadButton([format, label]) {
    const made = button(label, async () => {
      if (made.ariaBusy) return;
      made.ariaBusy = "true";
      await download("summary/export", { ...question, format }).catch((error) =>
        toast(error.message, true),
      );
      made.ariaBusy = null;
    });
    return made;
  }

  function find() {
    loadFinds(async (signal) => {
      const { frames } = await ask(
        "explore",
        { text: wanted.value, filters: question.filters, count: FINDS_SHOWN },
        signal,
      );
      const cards = frames.map((frame) => card(frame, decision(frame, "add", "Add", "a")));
      fill(
        finds,
        cards.length
          ? el("ol.cards", { "aria-label": "Frames to add" }, cards)
          : el("p", {}, "No frames."),
      );
      finds.querySelector(".picture")?.focus();
    });
  }

  function showSaved() {
    loadSaved(async (signal) => {
      const link = ({ summary_id, title }) =>
        el("a.chip", { href: `/summary?${new URLSearchParams({ saved: summary_id })}` }, title);
      const links = (await ask("summaries", {}, signal)).map(link);
      fill(
        saved,
        links.length ? links : el("p", {}, "A summary is saved with its first decision."),
      );
    });
  }

  function update(params) {
    [text.value, count.value] = [params.get("text"), params.get("n") ?? USUAL_COUNT];
    question = {
      text: params.get("text"),
      saved: params.get("saved"),
      count: count.value,
      filters: filtersOf(params),
    };
    fill(chips, filterChips(params));
    [total, finds, downloads].forEach((part) => fill(part));
    const isTyping = document.activeElement === text;
    load(async (signal) => {
      show(await ask("summary", question, signal));
      if (isTyping) results.querySelector(".picture")?.focus();
    });
  }

  const section = (title, ...children) => el("section", {}, el("h2", {}, title), children);
  const parts = [
    el("h1.unseen", {}, "Summary"),
    form("question", summarize, text, count, el("button.primary", {}, "Summarize")),
    el("div.row.state", {}, total, chips, refill, undo),
    results,
    section("Add a frame", form("find", find, wanted, el("button", {}, "Find")), finds),
    el("div.halves", {}, section("Download", downloads), section("Saved summaries", saved)),
  ];
  showSaved();
  return { parts, update };
}
