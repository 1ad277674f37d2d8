// The keyboard. A key presses the nearest control that names it in `data-key`.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function onKey(event) {
  const isAltGraph = event.getModifierState?.("AltGraph");
  if (!isAltGraph && (event.ctrlKey || event.metaKey || event.altKey)) return;
  if (event.target.matches("input, select, video")) {
    if (event.key === "ArrowDown" && event.target.type === "search") leaveSearch(event);
    return;
  }
  const dialog = document.querySelector("dialog[open]");
  const control = controlFor(event.key, event.target, dialog ?? document.body);
  if (control) {
    event.preventDefault();
    // A held letter would drop frame after frame.
    if (control.matches("input")) control.focus();
    else if (!event.repeat || event.key in ARROWS) control.click();
  } else if (event.key in ARROWS && !dialog) {
    move(event, ...ARROWS[event.key]);
  }
}

/** A control inside a `data-scope`, such as a card, answers only while the focus is in it too. */
function controlFor(key, focused, root) {
  const controls = [...root.querySelectorAll(`[data-key="${CSS.escape(key)}"]`)];
  return controls.find((control) => control.closest("[data-scope]")?.contains(focused) ?? true);
}

const pictures = () => [...document.querySelectorAll("main .picture")];

function leaveSearch(event) {
  event.preventDefault();
  const follows = (one) =>
    event.target.compareDocumentPosition(one) & Node.DOCUMENT_POSITION_FOLLOWING;
  pictures().find(follows)?.focus();
}

function move(event, across, down) {
  const all = pictures();
  const from = event.target.matches(".picture")
    ? event.target
    : event.target.closest(".card")?.querySelector(".picture");
  if (!from && down) return;
  event.preventDefault();
  const next = down ? nextInColumn(all, from, down) : all[from ? all.indexOf(from) + across : 0];
  next?.focus();
}

function nextInColumn(all, from, down) {
  const here = from.getBoundingClientRect();
  const offsets = all.map((one) => {
    const { top, left } = one.getBoundingClientRect();
    return { one, rows: Math.round((top - here.top) * down), aside: Math.abs(left - here.left) };
  });
  const beyond = offsets.filter(({ rows }) => rows > here.height / 2);
  return beyond.sort((a, b) => a.rows - b.rows || a.aside - b.aside)[0]?.one;
}
