// Frames as cards. The thumbnails of everything that is drawn together come in one request.

import { changed } from "./address.js";
import { el, toast } from "./dom.js";
import { ask, withKey } from "./server.js";
import { joined, position, when } from "./words.js";

const BATCH = 120;
const THUMBNAILS_HELD = 2000;
const MENTIONS_SHOWN = 5;
const SOURCES = { text: "in the picture", caption: "machine-written" };

const held = new Map();
const waiting = [];

export function thumbnail(frameId, alt = "") {
  const image = el("img", { alt, src: held.get(frameId) });
  if (!held.has(frameId) && waiting.push([frameId, image]) === 1) queueMicrotask(fetchWaiting);
  return image;
}

/** For an id from the address, whose frame may have left the store since it was last shown. */
export function freshThumbnail(frameId) {
  held.delete(frameId);
  return thumbnail(frameId);
}

async function fetchWaiting() {
  const all = waiting.splice(0);
  while (all.length) {
    const batch = all.splice(0, BATCH).filter(([, image]) => image.isConnected);
    if (!batch.length) continue;
    try {
      const found = await ask("thumbnails", { frame_ids: batch.map(([id]) => id) });
      for (const [id, image] of batch) {
        if (found[id]) held.set(id, (image.src = `data:image/jpeg;base64,${found[id]}`));
      }
    } catch (error) {
      return toast(error.message, true);
    }
  }
  for (const id of [...held.keys()].slice(0, -THUMBNAILS_HELD)) held.delete(id);
}

export function picture(frame) {
  const href = changed({ frame: frame.frame_id });
  const at = frame.position_s != null && el("span.at", {}, position(frame.position_s));
  const label = `Open ${frame.key}, ${when(frame)}`;
  return el("a.picture", { href, "aria-label": label }, thumbnail(frame.frame_id), at);
}

/** A sound file, which plays from the words that were found. */
function player({ key, position_s }) {
  const src = `${withKey("/media/sound", { key })}#t=${position_s ?? 0}`;
  const audio = el("audio", { src, controls: true, preload: "none", "aria-label": `Play ${key}` });
  return el("span.picture.sound", {}, key, audio);
}

function inPicture([left, top, right, bottom]) {
  const third = (start, end) => Math.min(Math.floor(1.5 * (start + end)), 2);
  const down = ["top", "middle", "bottom"][third(top, bottom)];
  return `${down} ${["left", "centre", "right"][third(left, right)]}`;
}

function mention({ source, text, position_s, box }) {
  const named = box ? inPicture(box) : (SOURCES[source] ?? source);
  const where = position_s == null ? named : position(position_s);
  return el("small.mention", { title: text }, `${where} `, el("q", {}, text));
}

export function card(frame, ...actions) {
  return el(
    "li.card",
    { "data-frame": frame.frame_id, "data-scope": true },
    frame.frame_id ? picture(frame) : player(frame),
    el("small", {}, joined(when(frame), frame.place ?? frame.town)),
    (frame.words ?? []).slice(0, MENTIONS_SHOWN).map(mention),
    frame.words?.length > MENTIONS_SHOWN &&
      el("small", {}, `and ${frame.words.length - MENTIONS_SHOWN} more`),
    actions.length && el("div.actions", {}, actions),
  );
}
