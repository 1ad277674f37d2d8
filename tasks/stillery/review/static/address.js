// The address holds a page's whole state, so that links, back and reload work.

export const SINGLE_FILTERS = ["day", "since", "until", "hours"];
const LIST_FILTERS = [
  "weekday",
  "owner",
  "camera",
  "place",
  "activity",
  "scene",
  "trip",
  "theme",
  "event_type",
  "kind",
  "label",
];
export const FILTERS = [...SINGLE_FILTERS, ...LIST_FILTERS];

export const current = () => new URLSearchParams(location.search);

/** The present address with some values changed. An empty value is removed. */
export function changed(changes, path = location.pathname) {
  const params = current();
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values].flat()) if (value) params.append(name, value);
  }
  return params.size ? `${path}?${params}` : path;
}

export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function filtersOf(params) {
  const value = (name) => (SINGLE_FILTERS.includes(name) ? params.get(name) : params.getAll(name));
  return Object.fromEntries(
    FILTERS.filter((name) => params.has(name)).map((name) => [name, value(name)]),
  );
}
