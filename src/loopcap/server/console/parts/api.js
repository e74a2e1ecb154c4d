// The HTTP API. Paths are relative, so the pages work behind a proxy's prefix.

import { parse } from "./exact.js";
import { inTab } from "./storage.js";

let token = inTab.get("token");

/** Emits "refused" when the token is no good. */
export const session = new EventTarget();

export class ApiError extends Error {
  constructor(status, message, challenge) {
    super(message);
    this.needsSignIn = Boolean(challenge?.includes("realm")); // to the application around us
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export function setToken(given) {
  token = given;
  inTab.set("token", given);
}

/** Take a token from `#token=`, which no server's log sees, out of the address. */
export function adoptToken() {
  const given = location.hash.match(/^#token=(.+)/)?.[1];
  if (given) {
    setToken(decoded(given).replace(/[^!-~]/g, "?")); // A header takes only ASCII.
    history.replaceState(null, "", location.pathname + location.search);
  }
  return Boolean(given);
}

export function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** "?a=1&b=2", without what is empty. */
export function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return text && `?${text}`;
}

export const currentToken = () => token;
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
    if (used) headers = { Authorization: `Bearer ${used}`, "X-Loopcap-Token": "1", ...headers };
    response = await fetch(`v1/${route}`, { ...options, headers });
  } catch {
    throw new ApiError(0, "The server cannot be reached.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const detail = body.detail ?? `The server answered ${response.status}.`;
  const error = new ApiError(response.status, detail, response.headers.get("WWW-Authenticate"));
  if (error.status === 401 && used === token) {
    session.dispatchEvent(new CustomEvent("refused", { detail: error }));
  }
  throw error;
}

const call = async (route, options) => parse(await (await request(route, options)).text());
export const get = (route) => call(route);
export const erase = (route) => call(route, { method: "DELETE" });

/** A body that is text is sent as it is, so that JSON which a person wrote stays theirs. */
export function post(route, body = {}, more = {}) {
  const headers = { "Content-Type": "application/json", ...more };
  if (typeof body !== "string") body = JSON.stringify(body);
  return call(route, { method: "POST", headers, body });
}

export async function download(route) {
  const response = await request(route);
  const link = document.createElement("a");
  link.download = decoded(response.headers.get("Content-Disposition").split("''")[1]);
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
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
      if (field("data: ")) yield [Number(field("id: ")), parse(field("data: "))];
    }
  }
}

/** Call `work` now, and again every few seconds while the page is in view. */
export async function poll(seconds, signal, work) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || !document.hidden) await work().catch((error) => signal.aborted || report(error));
    await pause(seconds);
  }
}

/** Emits "problem", which both pages show. A refused token has its own handling. */
export function report(error) {
  if (!(error instanceof ApiError)) console.error(error);
  if (error.status === 401) return;
  session.dispatchEvent(new CustomEvent("problem", { detail: error }));
}
