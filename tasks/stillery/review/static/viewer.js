// One frame, large, with its facts and what came before and after. A video plays from its shot.

import { changed, current, go } from "./address.js";
import { button, el, fill, loader } from "./dom.js";
import { picture } from "./frames.js";
import { ask, withKey } from "./server.js";
import { capital, clock, hasClock, hasDate, joined, longDay, position, when } from "./words.js";

const dialog = document.getElementById("viewer");
const load = loader(dialog);
let shownId = null;

dialog.addEventListener(
  "close",
  () => !dialog.open && current().has("frame") && go(changed({ frame: null })),
);
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

export function showFrame(frameId) {
  if (frameId === shownId) return;
  shownId = frameId;
  if (!frameId) {
    dialog.close();
    return load(async () => fill(dialog));
  }
  if (!dialog.open) dialog.showModal();
  load(async (signal) => {
    const frame = await ask("frame", { frame_id: frameId }, signal);
    fill(
      dialog,
      el("div.viewed", {}, el("div.stage", {}, media(frame)), facts(frame), neighbours(frame)),
    );
    dialog.querySelector(".close").focus({ preventScroll: true });
    dialog.querySelector("[aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
  });
}

function media(frame) {
  const url = (kind) => withKey(`/media/${kind}`, { frame_id: frame.frame_id });
  if (frame.position_s == null)
    return el("img", { src: url("picture"), alt: frame.event?.label ?? frame.key });
  const original =
    frame.is_playable && `${url("original")}#t=${frame.shot?.start_s ?? frame.position_s}`;
  const video = el("video", {
    src: original || url("preview"),
    poster: url("picture"),
    controls: true,
    autoplay: true,
    playsinline: true,
  });
  // Only the browser knows for certain which codecs it has.
  if (original) video.addEventListener("error", () => (video.src = url("preview")), { once: true });
  return video;
}

function facts(frame) {
  const rows = {
    event: frame.event?.label,
    place: joined(frame.place, frame.town, frame.region, frame.country),
    activity: frame.activity,
    owner: frame.owner,
    camera: frame.camera,
    shot: frame.shot && `${position(frame.shot.start_s)} – ${position(frame.shot.end_s)}`,
    size: frame.width && `${frame.width} × ${frame.height}`,
    file: frame.key,
  };
  const example = { like: frame.frame_id, text: null, then: null, within: null, frame: null };
  const alike =
    location.pathname === "/"
      ? changed(example)
      : `/?${new URLSearchParams({ like: frame.frame_id })}`;
  const day = hasDate(frame) && frame.local_time.slice(0, 10);
  return el(
    "div.facts",
    {},
    el(
      "div.row",
      {},
      el("h2.grow", {}, hasClock(frame) ? clock(frame.local_time) : when(frame)),
      button("Close", () => dialog.close(), null, { class: "close" }),
    ),
    day && el("p", {}, longDay(day)),
    el(
      "dl",
      {},
      Object.entries(rows).map(
        ([name, value]) => value && [el("dt", {}, capital(name)), el("dd", {}, value)],
      ),
    ),
    el(
      "div.row",
      {},
      button("More like this", () => go(alike), "l"),
      day && el("a", { href: `/events?day=${day}` }, "This day’s events"),
    ),
  );
}

function neighbours(frame) {
  const keys = new Map([
    [frame.before.at(-1), "ArrowLeft"],
    [frame.after[0], "ArrowRight"],
  ]);
  const step = (one) => {
    const link = picture(one);
    if (keys.has(one)) link.dataset.key = keys.get(one);
    if (one === frame) link.ariaCurrent = "true";
    return el("li", {}, link, hasClock(one) && el("small", {}, one.local_time.slice(11)));
  };
  return el(
    "ol.strip",
    { "aria-label": "Before and after" },
    [...frame.before, frame, ...frame.after].map(step),
  );
}
