// Events: one day's timeline, to split, merge and rename.

import { go } from "./address.js";
import { button, changer, el, fill, form, loader, notice, toast } from "./dom.js";
import { card } from "./frames.js";
import { ask } from "./server.js";
import { clock, counted, hasClock, joined, longDay } from "./words.js";

// Neighbours on the timeline get colours that are far apart.
const GOLDEN_ANGLE = 137.5;

const isDate = (day) => !Number.isNaN(Date.parse(`${day}T00:00`)) && /^\d{4}-/.test(day);

export function eventsPage() {
  const title = el("h1", {}, "Events");
  const total = el("p", { role: "status" });
  const pager = el("div.row");
  const results = el("div.results");
  const [load, change] = [loader(results), changer(results)];
  let day;

  const goTo = (other) => go(`/events?${new URLSearchParams({ day: other })}`);

  function edit(path, body, done) {
    change(async () => {
      const place = [...results.querySelectorAll(".what")].findIndex((one) =>
        one.contains(document.activeElement),
      );
      await ask(`events/${path}`, body);
      show(await ask("events", { day }));
      results.querySelectorAll(".what")[place]?.querySelector(".picture")?.focus();
      toast(done);
    });
  }

  function rename(event, heading) {
    const name = el("input.grow", {
      value: event.label,
      maxlength: 200,
      "aria-label": "Name of the event",
    });
    const { event_id, frame_count } = event;
    const save = () => edit("rename", { event_id, frame_count, label: name.value }, "Renamed.");
    const cancel = () => {
      editor.replaceWith(heading);
      heading.querySelector("button").focus();
    };
    const editor = form(
      "rename",
      save,
      name,
      el("button.primary", {}, "Save"),
      button("Cancel", cancel),
    );
    editor.addEventListener("keydown", ({ key }) => key === "Escape" && cancel());
    heading.replaceWith(editor);
    name.select();
  }

  function splittable(frame, at) {
    const split = () => edit("split", { frame_id: frame.frame_id }, "Split.");
    return at ? card(frame, button("Split before", split, "s")) : card(frame);
  }

  function item(event, at, events) {
    const next = events
      .slice(at + 1)
      .find(({ period, stream }) => period === event.period && stream === event.stream);
    const frames = el(
      "div",
      {},
      el(
        "ol.cards",
        {},
        event.stills.map((frame) => card(frame)),
      ),
    );
    const loadFrames = loader(frames);
    const unfold = () =>
      loadFrames(async (signal) => {
        const all = await ask("events/frames", { day, event_id: event.event_id }, signal);
        fill(frames, el("ol.cards.every", {}, all.map(splittable)));
        frames.querySelector(".picture")?.focus();
      });
    const merge = () =>
      edit("merge", { event_id: event.event_id, other_id: next.event_id }, "Merged.");
    const owner = events.some((other) => other.owner !== event.owner) && event.owner;
    const heading = el(
      "div.row",
      {},
      el(
        "div.grow",
        {},
        el("h3", {}, event.label),
        el(
          "p",
          {},
          joined(
            counted(event.frame_count, "frame"),
            owner,
            event.place,
            event.town,
            event.event_type,
          ),
        ),
        event.caption && el("p.caption", {}, event.caption, " ", el("small", {}, "Machine-written")),
      ),
      el(
        "div.actions",
        {},
        button("Rename", () => rename(event, heading), "r"),
        event.frame_count > 1 && button("Split…", unfold, "e"),
        next && button("Merge with next", merge, "m"),
      ),
    );
    const times = hasClock(event) && [
      clock(event.start),
      el("br"),
      el("small", {}, clock(event.end)),
    ];
    return el(
      "li",
      { "data-scope": true, style: { "--hue": 40 + at * GOLDEN_ANGLE } },
      el("div.when", {}, times),
      el("div.what", {}, heading, frames),
    );
  }

  function show({ day: shown, days, events, can_undo }) {
    day = shown;
    const dates = days.filter(isDate);
    const at = days.indexOf(day);
    const [before, after] =
      at < 0
        ? [dates.findLast((one) => one < day), dates.find((one) => one > day)]
        : [days[at - 1], days[at + 1]];
    fill(title, isDate(day) ? longDay(day) : "Undated");
    fill(total, counted(events.length, "event"));
    fill(
      pager,
      button("←", () => goTo(before), "[", { disabled: !before, "aria-label": "The day before" }),
      el("input", {
        type: "date",
        value: isDate(day) && day,
        min: dates[0],
        max: dates.at(-1),
        "aria-label": "Day",
        onchange: ({ target }) => target.value && target.validity.valid && goTo(target.value),
      }),
      button("→", () => goTo(after), "]", { disabled: !after, "aria-label": "The day after" }),
      button("Undo", () => edit("undo", {}, "Undid the last edit."), "u", { disabled: !can_undo }),
    );
    fill(
      results,
      events.length
        ? el("ol.events", {}, events.map(item))
        : notice("No events", "Nothing was recorded on this day."),
    );
  }

  const update = (params) =>
    load(async (signal) => show(await ask("events", { day: params.get("day") }, signal)));
  return {
    parts: [el("header.row", {}, el("div.grow", {}, title, total), pager), results],
    update,
  };
}
