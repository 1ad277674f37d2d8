// Calls to the server. A failure is thrown with a message that is fit to show.

// The cookie goes to every port of this host, so data takes a key too, which only this one has.
const given = new URLSearchParams(location.hash.slice(1)).get("access");
if (given) {
  localStorage.setItem("access", given);
  history.replaceState(null, "", location.pathname + location.search);
}

export function withKey(path, query = {}) {
  return `${path}?${new URLSearchParams({ ...query, access: localStorage.getItem("access") })}`;
}

export async function send(path, body = {}, signal = null) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  };
  const response = await fetch(withKey(`/api/${path}`), request).catch(() => {
    throw new Error("The server does not answer. Is “stillery review” still running?");
  });
  if (response.ok) return response;
  throw new Error(await response.text());
}

export async function ask(path, body, signal) {
  return (await send(path, body, signal)).json();
}

export async function download(path, body) {
  const response = await send(path, body);
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}
