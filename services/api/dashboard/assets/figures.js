// The headline figures. The panel that loads a figure's data sets it.

import { byId, h, show } from "./dom.js";

export class Figure {
  #value = h("dd", { class: "figure" }, "–");
  #note = h("dd", { class: "muted" }, "\u00a0");

  constructor(title) {
    byId("figures").append(h("div", { class: "card" }, h("dt", {}, title), this.#value, this.#note));
  }

  set(value, note, tone = "") {
    show(this.#value, value);
    show(this.#note, note);
    this.#value.className = `figure ${tone}`;
  }

  doubt() {
    show(this.#note, "Not up to date");
    this.#value.className = "figure muted";
  }
}
