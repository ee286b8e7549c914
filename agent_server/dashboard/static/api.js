// The client of the dashboard's JSON API.

// The token is in the URL fragment, which browsers never send in a request.
const urlToken = new URLSearchParams(location.hash.slice(1)).get("token");
if (urlToken) {
  sessionStorage.setItem("token", urlToken);
  history.replaceState(null, "", location.pathname + location.search);
}
addEventListener("hashchange", () => location.reload());

export const selectedRun = new URLSearchParams(location.search).get("run");

async function sendRequest(method, path, query) {
  const token = encodeURIComponent(sessionStorage.getItem("token") ?? "");
  const headers = { Authorization: `Bearer ${token}` };
  const url = `api/${path}?${new URLSearchParams({ run: selectedRun, ...query })}`;
  const response = await fetch(url, { method, headers }).catch(() => {
    throw new Error("The dashboard has stopped, as it does when its run ends. `cairn dashboard` opens finished runs.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const getJson = (path, query) => sendRequest("GET", path, query);
export const postJson = (path, query) => sendRequest("POST", path, query);

// Calls `step` until `signal` aborts, never concurrently, and not while the tab is hidden.
// A step that fails is retried.
export async function pollUntilAborted(intervalMs, step, signal) {
  while (!signal?.aborted) {
    if (!document.hidden) await step().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}
