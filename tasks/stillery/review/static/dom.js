// Every element is built here, and strings become text nodes, so no name can turn into markup.

const TOAST_MS = 4000;
const ERROR_TOAST_MS = 10000;

const shown = (children) => children.flat(Infinity).filter(Boolean);

/** `el("p.note", {onclick}, "text", ...)`. Empty attributes and children are left out. */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...shown(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...shown(children));
}

/** A button, which `key` presses too. */
export function button(label, onclick, key = null, attributes = {}) {
  const hint = key && el("kbd", { "aria-hidden": "true" }, key);
  const keyed = { "data-key": key, "aria-keyshortcuts": key };
  return el("button", { type: "button", onclick, ...keyed, ...attributes }, label, hint);
}

export function select(choices, attributes) {
  return el(
    "select",
    attributes,
    choices.map(([value, label]) => el("option", { value }, label)),
  );
}

export function searchBox(label, key = null) {
  return el("input.grow", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    maxlength: 500,
    autocomplete: "off",
    "data-key": key,
  });
}

export function form(className, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return el(`form.row.${className}`, { onsubmit }, children);
}

export function notice(title, ...advice) {
  return el("div.notice", {}, el("h2", {}, title), el("p", {}, advice));
}

let toastTimer;

export function toast(text, isError = false) {
  const box = document.getElementById("toast");
  fill(box, el(isError ? "p.failed" : "p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), isError ? ERROR_TOAST_MS : TOAST_MS);
}

/** Gives `load(work)`, which marks `region` busy, shows failure in it, and cancels earlier work. */
export function loader(region) {
  let latest;
  return async function load(work) {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    region.ariaBusy = "true";
    try {
      await work(signal);
    } catch (error) {
      const retry = button("Try again", () => load(work));
      const failure = el(
        "div.notice.failed",
        { role: "alert" },
        el("h2", {}, "That did not work"),
        el("p", {}, error.message),
        retry,
      );
      if (!signal.aborted) fill(region, failure);
    }
    if (!signal.aborted) region.ariaBusy = "false";
  };
}

/** Gives `change(work)`, which runs changes in the order given, however fast keys are pressed. */
export function changer(region) {
  let last = Promise.resolve();
  return (work) => {
    last = last.then(async () => {
      region.ariaBusy = "true";
      await work().catch((error) => toast(error.message, true));
      region.ariaBusy = "false";
    });
  };
}
