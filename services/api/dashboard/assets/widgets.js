// Small parts that panels and details share.

import { h, show } from "./dom.js";
import { count, percent, words } from "./format.js";

const LOW_FILL = 0.5;
const TONES = {
  good: ["ready", "completed", "running", "scheduled"],
  info: ["committed", "planned", "launching", "registering", "initializing", "started", "starting", "seated"],
  warn: ["pending", "not_ready", "disrupting", "terminating", "called_off", "leaving", "refused", "scheduler_disagrees"],
};

export const empty = (text) => h("p", { class: "empty" }, text);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const split = (...parts) => h("div", { class: "split" }, parts);
export const rows = (items, draw) => h("ul", { class: "rows" }, items.map((each) => h("li", {}, draw(each))));
export const section = (title, items, draw) => items?.length > 0 && [h("h3", {}, title), draw(items)];

export function badge(state) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(state)) ?? "muted";
  return h("span", { class: `badge ${tone}` }, words(state));
}

export function ask(kind, name) {
  document.dispatchEvent(new CustomEvent("ask", { detail: { kind, name } }));
}

/** Opens the detail of a "node", a "pod" or a "decision". */
export const link = (kind, name, text = name) =>
  h("button", { type: "button", class: "link", "data-key": `${kind}/${name}`, onclick: () => ask(kind, name) }, text);

export function links(kind, names, most = 6) {
  const list = h("div", { class: "names" }, names.slice(0, most).map((name) => link(kind, name)));
  const showAll = () => {
    show(list, names.map((name) => link(kind, name)));
    list.children[most].focus();
  };
  const rest = names.length - most;
  if (rest > 0) list.append(h("button", { class: "link", onclick: showAll }, muted(`and ${count(rest)} more`)));
  return list;
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return h("dl", { class: "facts" }, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

export function fill(share) {
  if (share == null) return muted(percent(share));
  const bar = h("span", { class: share < LOW_FILL ? "warn" : "good" });
  bar.style.width = percent(Math.min(share, 1));
  return h("span", { class: "fill" }, h("span", { class: "track" }, bar), percent(share));
}

/** A column has a `title`, a `cell(item)`, and perhaps `number` to align it right. */
export function table(columns, items, heading = (column) => ({ content: column.title })) {
  const align = (column) => (column.number ? "number" : null);
  const head = columns.map((column) => {
    const { content, sort } = heading(column);
    return h("th", { scope: "col", class: align(column), "aria-sort": sort }, content);
  });
  const row = (item) => h("tr", {}, columns.map((column) => h("td", { class: align(column) }, column.cell(item))));
  const [thead, tbody] = [h("thead", {}, h("tr", {}, head)), h("tbody", {}, items.map(row))];
  return h("div", { class: "scroll" }, h("table", {}, thead, tbody));
}

/** `back` and `on` turn the page. One that is missing disables its button, which still keeps the focus. */
function pageButtons(start, shown, total, back, on) {
  if (!back && !on) return null;
  const button = (text, turn) =>
    h("button", { type: "button", "data-key": text, "aria-disabled": !turn, onclick: turn || null }, text);
  const place = shown > 0 && `${count(start + 1)}–${count(start + shown)}${total ? ` of ${count(total)}` : ""}`;
  return h("div", { class: "pager" }, muted(place), button("Previous", back), button("Next", on));
}

/** Pages through a list that is in memory. */
export class Pager {
  #start = 0;

  constructor(size, redraw) {
    Object.assign(this, { size, redraw });
  }

  show(items, draw) {
    if (this.#start >= items.length) this.#start = 0;
    const [start, end] = [this.#start, this.#start + this.size];
    const shown = items.slice(start, end);
    const turn = (to) => () => {
      this.#start = to;
      this.redraw();
    };
    const [back, on] = [start > 0 && turn(start - this.size), end < items.length && turn(end)];
    return [draw(shown), pageButtons(start, shown.length, items.length, back, on)];
  }
}

/** Pages through a list on the server, so only what is shown is loaded, however large the cluster is. */
export class Cursors {
  #trail = [];

  constructor(size, reload) {
    Object.assign(this, { size, reload });
  }

  get query() {
    return { limit: this.size, cursor: this.#trail.at(-1) };
  }

  go(trail = []) {
    this.#trail = trail;
    this.reload();
  }

  buttons({ items, next_cursor: next, total }) {
    const trail = this.#trail;
    const back = trail.length > 0 && (() => this.go(trail.slice(0, -1)));
    const on = next != null && (() => this.go([...trail, next]));
    return pageButtons(trail.length * this.size, items.length, total, back, on);
  }
}
