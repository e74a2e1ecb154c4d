// One thread, kept up to date. The operator's chat and the customer's both draw from this.

import { ApiError, currentToken, events, get, path, pause, poll, post, randomId } from "./api.js";
import { isActive } from "./words.js";

const TRIES = 4;
const PAGE = 25;

export class Conversation {
  thread = null; // until the first message of a new one is stored
  outgoing = null; // the text that is on its way
  isGone = false; // It was erased, or never existed.
  #traces = new Map();
  #sending = Promise.resolve();
  #unsent = {};
  #asked = 0;
  #shown = 0;

  constructor(threadId, signal, changed) {
    this.exists = Boolean(threadId);
    this.id = threadId ?? `t_${randomId()}`;
    this.signal = signal;
    this.changed = () => signal.aborted || changed();
    queueMicrotask(() => poll(2, signal, () => this.refresh()));
  }

  get runs() {
    return this.thread?.runs ?? [];
  }

  get active() {
    return this.runs.find(isActive);
  }

  get hasEarlier() {
    return this.thread?.earlier_runs > 0;
  }

  async showEarlier() {
    const upTo = this.thread.earlier_runs;
    const older = await get(path`threads/${this.id}?limit=${PAGE}&up_to=${upTo}`);
    if (this.thread.earlier_runs !== upTo) return;
    this.thread = joined(older, this.thread);
    this.changed();
  }

  async refresh() {
    if (!this.exists) return;
    const turn = ++this.#asked;
    let thread;
    try {
      thread = await get(path`threads/${this.id}?limit=${PAGE}`);
    } catch (error) {
      if (error.status !== 404) throw error;
    }
    if (turn < this.#shown) return;
    this.#shown = turn;
    this.isGone = !thread;
    this.thread = thread && this.thread ? joined(this.thread, thread) : thread;
    if (this.#unsent.stored && turn > this.#unsent.stored) this.#settle();
    if (this.active) this.trace(this.active);
    this.changed();
  }

  /** A run's events and draft so far. Asking for them starts to follow the run. */
  trace(run) {
    if (!this.#traces.has(run.run_id)) this.#traces.set(run.run_id, { events: [], draft: "" });
    const trace = this.#traces.get(run.run_id);
    if (!trace.following && trace.endedAs !== `${run.status} ${run.answer}`) {
      trace.following = true;
      this.#follow(run.run_id, trace).finally(() => (trace.following = false));
    }
    return trace;
  }

  /** Sending the same text after a failure uses the same key, so it cannot be stored twice. */
  send(message, more = {}) {
    const sent = JSON.stringify([message, more]);
    if (this.#unsent.sent !== sent || this.#unsent.stored) this.#unsent = { sent, key: randomId() };
    this.outgoing = message;
    this.changed();
    this.#sending = this.#deliver({ message, thread_id: this.id, ...more }, this.#unsent);
    return this.#sending;
  }

  /** A stop that is pressed before the message has arrived waits for it, and then holds. */
  async stop() {
    await this.#sending.catch(() => {});
    if (this.exists) await post(path`threads/${this.id}/cancel`);
    await this.refresh();
  }

  async #deliver(body, unsent) {
    const sender = currentToken();
    for (let attempt = 1; !unsent.stored; attempt++) {
      try {
        if (currentToken() !== sender) throw new ApiError(401, "Someone else has signed in.");
        await post("runs", body, { "Idempotency-Key": unsent.key });
        this.exists = true;
        unsent.stored = ++this.#asked;
      } catch (error) {
        if (attempt === TRIES || !error.mayPass) {
          this.outgoing = null;
          this.changed();
          throw error;
        }
        await pause(attempt);
      }
    }
    await this.refresh().catch(() => {}); // The message is safe, and polling will show it.
  }

  #settle() {
    this.#unsent = {};
    this.outgoing = null;
  }

  async #follow(runId, trace) {
    while (!this.signal.aborted) {
      trace.draft = ""; // A new stream sends the draft from its start.
      try {
        // Stored events count from 1 without gaps, so their number is the last id.
        for await (const [id, event] of events(runId, trace.events.length, this.signal)) {
          if (event.type === "run_ended") {
            trace.endedAs = `${event.outcome.status} ${event.outcome.answer}`;
            await this.refresh();
            trace.draft = "";
            return;
          }
          if (!id) trace.draft += event.text;
          else trace.events.push(event);
          if (id && event.type !== "model_called") trace.draft = "";
          this.changed();
        }
      } catch (error) {
        if (error.mayPass === false) return;
      }
      await pause(1);
    }
  }
}

/** Put before a thread's latest runs those that were read earlier, unless there would be a gap. */
function joined(old, latest) {
  const kept = latest.earlier_runs - old.earlier_runs;
  if (kept <= 0 || kept > old.runs.length) return latest;
  const end = old.messages.findIndex((said) => said.run_id === latest.runs[0].run_id);
  return {
    ...latest,
    earlier_runs: old.earlier_runs,
    runs: [...old.runs.slice(0, kept), ...latest.runs],
    messages: [...old.messages.slice(0, end < 0 ? undefined : end), ...latest.messages],
  };
}
