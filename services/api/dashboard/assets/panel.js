// Keeps one part of the page up to date, and shows when it is loading, failed or stale.

import { h, show } from "./dom.js";
import { moment } from "./format.js";

const POLL_MS = 5000; // pods come and go without an event in the log
const LEAST_GAP_MS = 1000;
const REST_PER_WORK = 5; // so that a tab cannot keep the API of a large cluster busy

export class Panel {
  #body = h("div", {}, h("p", { class: "empty" }, "Loading…"));
  #notice = h("p", { role: "alert", hidden: "" });
  #load;
  #render;
  #onError;
  #data;
  #loadedAt;
  #timer;
  #turn = 0;
  #busy = false;
  #nudged = false;
  #restUntil = 0;

  constructor(parent, { load, render, onError }) {
    [this.#load, this.#render, this.#onError] = [load, render, onError];
    parent.append(this.#notice, this.#body);
    this.reload();
  }

  /** Something has changed: load again as soon as is polite. */
  nudge() {
    this.#nudged = true;
    if (!this.#busy) this.#schedule();
  }

  draw() {
    if (this.#data !== undefined) show(this.#body, this.#render(this.#data));
  }

  stop() {
    this.#turn++;
    this.#busy = true;
    clearTimeout(this.#timer);
  }

  async reload() {
    this.stop();
    this.#nudged = false;
    const [turn, started] = [this.#turn, performance.now()];
    try {
      const data = await this.#load();
      if (turn === this.#turn) this.#succeed(data);
    } catch (error) {
      if (turn === this.#turn) this.#fail(error);
    }
    if (turn !== this.#turn) return;
    this.#busy = false;
    const now = performance.now();
    this.#restUntil = now + Math.min(Math.max(LEAST_GAP_MS, REST_PER_WORK * (now - started)), 6 * POLL_MS);
    this.#schedule();
  }

  #schedule() {
    clearTimeout(this.#timer);
    const wait = Math.max(this.#restUntil - performance.now(), this.#nudged ? 0 : POLL_MS);
    this.#timer = setTimeout(() => document.hidden || this.reload(), wait);
  }

  #succeed(data) {
    const same = !this.#loadedAt || !this.#notice.hidden ? false : JSON.stringify(data) === JSON.stringify(this.#data);
    [this.#data, this.#loadedAt] = [data, Date.now()];
    if (!same) this.draw(); // a redraw would drop the text that the user has selected
    this.#notice.hidden = true;
    this.#body.className = "";
  }

  #fail(error) {
    const lead = { 403: "Not allowed", 404: "Not found" }[error.status] ?? "Cannot load this";
    const stale = this.#loadedAt && `Stale since ${moment(this.#loadedAt)}`;
    const text = `${stale || lead}: ${error.message}`;
    if (this.#notice.textContent !== text) this.#notice.textContent = text; // or a screen reader says it again
    this.#notice.className = `notice ${stale ? "warn" : "bad"}`;
    this.#notice.hidden = false;
    this.#body.className = "stale";
    if (!stale) show(this.#body);
    this.#onError?.(error);
  }
}
