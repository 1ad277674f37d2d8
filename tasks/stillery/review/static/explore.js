// Explore: a search inside facets, with more frames on scroll.

import { changed, filtersOf, go } from "./address.js";
import { button, el, fill, form, loader, notice, searchBox, select, toast } from "./dom.js";
import { chip, facetPanel, filterChips, sentenceChips } from "./facets.js";
import { card, freshThumbnail } from "./frames.js";
import { ask } from "./server.js";
import { counted } from "./words.js";

const HOUR_S = "3600";
const SPANS = [
  ["300", "within 5 minutes"],
  ["900", "within 15 minutes"],
  [HOUR_S, "within an hour"],
  ["14400", "within 4 hours"],
  ["86400", "within a day"],
];

const result = (frame) =>
  frame.then ? el("li.pair", {}, el("ol", {}, card(frame), card(frame.then))) : card(frame);

export function explorePage() {
  const text = searchBox("Search for anything", "/");
  const then = searchBox("and then…");
  const within = select(SPANS, { "aria-label": "Time between the two", onchange: search });
  const total = el("p", { role: "status" });
  const chips = el("div.row.grow");
  const summarize = el("a", {}, "Summarize this →");
  const panel = el("div");
  const results = el("div.results");
  const showFacets = facetPanel(panel);
  const load = loader(results);

  function search() {
    const span = then.value.trim() && within.value !== HOUR_S && within.value;
    go(changed({ text: text.value.trim(), then: then.value.trim(), within: span }));
  }

  function showChips(params, facets, understood) {
    const like = params.get("like");
    fill(
      chips,
      like && chip("Like this frame", { like: null }, freshThumbnail(like)),
      sentenceChips(understood),
      filterChips(params, facets),
    );
  }

  function showResults(question, first, signal) {
    const list = el(
      question.then ? "ol.cards.paired" : "ol.cards",
      { "aria-label": "Frames" },
      first.frames.map(result),
    );
    const more = button("Show more", showMore, null, { class: "more" });
    const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && more.click(), {
      rootMargin: "400px",
    });
    signal.addEventListener("abort", () => watcher.disconnect());

    async function showMore() {
      more.disabled = true;
      try {
        const { frames } = await ask(
          "explore",
          { ...question, offset: list.children.length },
          signal,
        );
        list.append(...frames.map(result));
        if (!frames.length || list.children.length >= first.total) return more.remove();
        watcher.unobserve(more);
        watcher.observe(more);
      } catch (error) {
        if (!signal.aborted) toast(error.message, true);
      }
      more.disabled = false;
    }

    fill(results, list, first.frames.length < first.total && more);
    watcher.observe(more);
  }

  function update(params) {
    [text.value, then.value, within.value] = [
      params.get("text"),
      params.get("then"),
      params.get("within") ?? HOUR_S,
    ];
    summarize.href = changed({ like: null, then: null, within: null, frame: null }, "/summary");
    const question = {
      text: params.get("text"),
      like: params.get("like"),
      then: params.get("then"),
      within_s: params.get("within") ?? HOUR_S,
      filters: filtersOf(params),
    };
    showChips(params);
    fill(total);
    load(async (signal) => {
      const found = await ask("explore", question, signal);
      const amount = counted(found.total, question.then ? "pair" : "frame");
      const order = found.total > 1 && (found.understood.text || question.like) && ", best first";
      fill(total, found.is_weak ? `No good match. The nearest ${amount}:` : [amount, order]);
      showChips(params, found.facets, found.understood);
      showFacets(found.facets, found.total);
      if (found.total) showResults(question, found, signal);
      else
        fill(
          results,
          notice("No frames", "Nothing fits all of this. Remove a filter, or try other words."),
        );
      scrollTo(0, 0);
    });
  }

  const isWide = matchMedia("(min-width: 50rem)").matches;
  const parts = [
    el("h1.unseen", {}, "Explore"),
    form(
      "question",
      search,
      text,
      el("div.row.then", {}, then, within),
      el("button.primary", {}, "Search"),
    ),
    el("div.row.state", {}, total, chips, summarize),
    el(
      "div.explore",
      {},
      el("details.facets", { open: isWide }, el("summary", {}, "Filters"), panel),
      results,
    ),
  ];
  return { parts, update };
}
