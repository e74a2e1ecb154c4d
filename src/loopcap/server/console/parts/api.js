// The HTTP API. Paths are relative, so the pages work behind a proxy's prefix.

const STORED = `loopcap token ${location.pathname}`;
let token = remembered(STORED);

/** Emits "refused" when the token is no good. */
export const session = new EventTarget();

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

// A browser may deny storage to a page in another site's frame.
function remembered(name) {
  try {
    return sessionStorage.getItem(name) ?? "";
  } catch {
    return "";
  }
}

export function setToken(given) {
  token = given;
  try {
    sessionStorage.setItem(STORED, given);
  } catch {}
}

/** Take a token from `#token=`, which no server's log sees, out of the address. */
export function adoptToken() {
  const given = location.hash.match(/^#token=(.+)/)?.[1];
  if (given) {
    setToken(decodeURIComponent(given));
    history.replaceState(null, "", location.pathname);
  }
  return Boolean(given);
}

export const hasToken = () => Boolean(token);
export const path = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(10));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function request(route, { headers, ...options } = {}) {
  let response;
  const used = token;
  try {
    headers = { Authorization: `Bearer ${used}`, ...headers };
    response = await fetch(`v1/${route}`, { ...options, headers });
  } catch {
    throw new ApiError(0, "The server cannot be reached.");
  }
  if (response.ok) return response;
  if (response.status === 401 && used === token) session.dispatchEvent(new Event("refused"));
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.detail ?? `The server answered ${response.status}.`);
}

export async function get(route) {
  return (await request(route)).json();
}

export async function post(route, body = {}, more = {}) {
  const headers = { "Content-Type": "application/json", ...more };
  return (await request(route, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Yield [id, event]. EventSource would do this, but it cannot send a token. */
export async function* events(runId, after, signal) {
  const headers = { "Last-Event-ID": after };
  const response = await request(path`runs/${runId}/events`, { headers, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    for (const lines of blocks.map((block) => block.split("\n"))) {
      const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
      if (field("data: ")) yield [Number(field("id: ")), JSON.parse(field("data: "))];
    }
  }
}

/** Call `work` now, and again every few seconds while the page is in view. */
export async function poll(seconds, signal, work) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || !document.hidden) await work().catch(report);
    await pause(seconds);
  }
}

/** Emits "problem", which both pages show. A refused token has its own handling. */
export function report(error) {
  if (!(error instanceof ApiError)) console.error(error);
  if (error.status === 401) return;
  session.dispatchEvent(new CustomEvent("problem", { detail: error.message }));
}
