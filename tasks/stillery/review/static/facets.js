// Facets with their counts, and chips for the filters that are set.

import { FILTERS, SINGLE_FILTERS, changed, current, go } from "./address.js";
import { button, el, fill } from "./dom.js";
import { capital, number } from "./words.js";

const VALUES_SHOWN = 6;
const TITLES = { hours: "Time of day" };

const title = (facet) => TITLES[facet] ?? capital(facet);

function toggled(facet, { value, is_chosen }) {
  if (facet === "month") {
    const lastDay = new Date(Date.UTC(...value.split("-"), 0)).getUTCDate();
    return is_chosen
      ? { since: null, until: null }
      : { since: `${value}-01`, until: `${value}-${lastDay}`, day: null };
  }
  if (SINGLE_FILTERS.includes(facet)) return { [facet]: is_chosen ? null : value };
  const others = current()
    .getAll(facet)
    .filter((one) => one.toLowerCase() !== value.toLowerCase());
  return { [facet]: is_chosen ? others : [...others, value] };
}

/** Gives `show(facets, total)`, which redraws `panel` and keeps the focus and what was unfolded. */
export function facetPanel(panel) {
  const unfolded = new Set();

  function choice(facet, entry, most) {
    const attributes = {
      "aria-pressed": String(entry.is_chosen),
      "data-id": `${facet}:${entry.value}`,
      title: entry.label,
      style: { "--share": entry.count / most },
    };
    const label = [el("span", {}, entry.label), el("small", {}, number(entry.count))];
    return button(label, () => go(changed(toggled(facet, entry))), null, attributes);
  }

  function group(facet, entries, redraw) {
    const most = Math.max(1, ...entries.map(({ count }) => count));
    const isLong = entries.length > VALUES_SHOWN + 1;
    const isFolded = isLong && !unfolded.has(facet);
    const visible = entries.filter(
      (entry, at) => !isFolded || at < VALUES_SHOWN || entry.is_chosen,
    );
    const fold = () => {
      if (!unfolded.delete(facet)) unfolded.add(facet);
      redraw();
    };
    return el(
      "div.facet",
      { role: "group", "aria-label": title(facet) },
      el("h2", {}, title(facet)),
      visible.map((entry) => choice(facet, entry, most)),
      isLong &&
        button(isFolded ? `All ${entries.length}` : "Fewer", fold, null, {
          class: "fold",
          "data-id": facet,
        }),
    );
  }

  return function show(facets, total) {
    const focused = document.activeElement.dataset.id;
    // A facet that every frame shares has nothing to offer.
    const narrows = ({ is_chosen, count }, _, entries) =>
      is_chosen || count !== total || entries.length > 1;
    const offered = Object.entries(facets).filter(([, entries]) => entries.some(narrows));
    fill(
      panel,
      offered.map(([facet, entries]) => group(facet, entries, () => show(facets, total))),
    );
    if (focused) panel.querySelector(`[data-id="${CSS.escape(focused)}"]`)?.focus();
  };
}

export function chip(label, removal, ...before) {
  const cross = el("span", { "aria-hidden": "true" }, "×");
  return button([before, label, cross], () => go(changed(removal)), null, {
    class: "chip",
    "aria-label": `Remove ${label}`,
  });
}

/** What the server took from the sentence. Removing a chip puts its words in quotes. */
export function sentenceChips({ parts = [], notes = [] } = {}) {
  return [
    parts.map(({ words, meaning, literally }) => chip(`${words}: ${meaning}`, { text: literally })),
    notes.map((note) => el("span", { role: "note" }, note)),
  ];
}

export function filterChips(params, facets = {}) {
  return FILTERS.flatMap((name) =>
    params.getAll(name).map((value) => {
      const label = facets[name]?.find((entry) => entry.value === value)?.label ?? value;
      return chip(`${title(name)}: ${label}`, toggled(name, { value, is_chosen: true }));
    }),
  );
}
