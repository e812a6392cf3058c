// The REST API. Paths are relative, so the dashboard also works under a proxy's prefix.

const TIMEOUT_MS = 30_000;
const SILENCE_MS = 45_000; // the stream's heartbeats come well within this
const MOST_BACKOFF_MS = 15_000;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const path = (...segments) => segments.map(encodeURIComponent).join("/");

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function refusal(reply) {
  const { detail = reply.statusText } = await reply.json().catch(() => ({}));
  const text = Array.isArray(detail) ? detail.map((each) => `${each.loc.at(-1)}: ${each.msg}`).join("; ") : detail;
  return new ApiError(text || `the API answered ${reply.status}`, reply.status);
}

export class Api {
  #authorization;
  #onSignedOut;
  #skew;

  constructor(token, onSignedOut) {
    this.#authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`; // a header is bytes
    this.#onSignedOut = onSignedOut;
  }

  async #request(where, query, { method = "GET", headers = {}, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
    const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
    const options = { method, signal, redirect: "error", cache: "no-store" };
    options.headers = { ...headers, Authorization: this.#authorization };
    const reply = await fetch(`api/v1/${where}?${search}`, options).catch(() => {
      throw new ApiError("the API does not answer");
    });
    this.#skew = Date.parse(reply.headers.get("Date")) - Date.now() || 0;
    if (reply.status === 401) this.#onSignedOut();
    if (!reply.ok) throw await refusal(reply);
    return reply;
  }

  /** By the server's clock, as the browser's may be wrong. */
  async now() {
    if (this.#skew === undefined) await this.get("decisions", { limit: 1 });
    return Date.now() + this.#skew;
  }

  async get(where, query = {}) {
    return (await this.#request(where, query)).json();
  }

  async post(where) {
    return (await this.#request(where, {}, { method: "POST" })).json();
  }

  /** The items of every page, or the first `most`. */
  async items(where, query = {}, most = Infinity) {
    const found = [];
    let cursor = null;
    do {
      const page = await this.get(where, { ...query, cursor, limit: Math.min(1000, most - found.length) });
      found.push(...page.items);
      cursor = page.next_cursor;
    } while (cursor != null && found.length < most);
    return found;
  }

  /** Follows the log for good. Events only say "look again", so one that is missed during a break does no harm. */
  async follow({ onEvent, onConnection }) {
    for (let backoff = 500; ; backoff = Math.min(2 * backoff, MOST_BACKOFF_MS)) {
      const abort = new AbortController();
      let watchdog;
      const heard = () => {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => abort.abort(), SILENCE_MS);
      };
      try {
        heard();
        const reply = await this.#request("events/stream", {}, { signal: abort.signal });
        const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
        onConnection(true);
        for (let tail = "", chunk; !(chunk = await reader.read()).done; tail = chunk.value.slice(-5)) {
          heard();
          backoff = 250;
          if ((tail + chunk.value).includes("data:")) onEvent();
        }
      } catch {
        // The panels name the cause, as their own requests fail for the same one.
      }
      clearTimeout(watchdog);
      onConnection(false);
      await sleep(backoff);
    }
  }
}
