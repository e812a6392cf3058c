// What the cluster costs now, and over time.

import { chart } from "./chart.js";
import { byId, h } from "./dom.js";
import { Figure } from "./figures.js";
import { count, counted, monthly, percent, usd } from "./format.js";
import { Panel } from "./panel.js";
import { empty, muted, split } from "./widgets.js";

const RANGES_S = { hour: 3600, day: 86_400, week: 604_800, "30 days": 2_592_000 };
const POINTS = 360;
const MOST_SHARES = 4;

function shares(title, groups) {
  const rest = groups.slice(MOST_SHARES);
  const others = { name: `${count(rest.length)} more`, usd_per_hour: rest.reduce((sum, each) => sum + each.usd_per_hour, 0) };
  const shown = rest.length > 1 ? [...groups.slice(0, MOST_SHARES), others] : groups;
  return h("div", {}, h("h3", {}, title), shown.map((each) => split(h("p", {}, each.name), muted(usd(each.usd_per_hour)))));
}

function startNow(api) {
  const [cost, floor, nodes] = ["Cost an hour", "Over the floor", "Nodes"].map((title) => new Figure(title));
  return new Panel(byId("cost"), {
    load: async () => ({ ...(await api.get("cost")), at: null }),
    onError: () => [cost, floor, nodes].forEach((figure) => figure.doubt()),
    render(now) {
      const least = now.floor_usd_per_hour;
      cost.set(usd(now.usd_per_hour, 2), monthly(now.usd_per_hour));
      const over = least && now.usd_per_hour >= least ? now.usd_per_hour / least - 1 : null;
      floor.set(percent(over), least ? `${usd(least, 2)} with no waste` : "No floor to compare with");
      const unpriced = now.unpriced_nodes ? `, ${count(now.unpriced_nodes)} without a price` : "";
      nodes.set(count(now.nodes), `in ${counted(now.pools.length, "pool")}${unpriced}`);
      const overhead = [
        { name: "Idle room", usd_per_hour: now.idle_usd_per_hour },
        { name: "Daemons", usd_per_hour: now.daemon_usd_per_hour },
      ];
      const groups = [shares("Pools", now.pools), shares("Namespaces", now.namespaces), shares("Overhead", overhead)];
      return now.nodes > 0 && h("div", { class: "shares" }, groups);
    },
  });
}

function startHistory(api) {
  const card = byId("cost");
  const options = Object.entries(RANGES_S).map(([name, value]) => h("option", { value }, `Last ${name}`));
  const range = h("select", { "aria-label": "Time range", onchange: () => panel.reload() }, options);
  card.querySelector("header").append(range);
  const panel = new Panel(card, {
    async load() {
      const unit = range.value > RANGES_S.day ? RANGES_S.hour : 1; // long ranges go by whole hours
      const step = Math.ceil(range.value / POINTS / unit) * unit;
      const start = (await api.now()) / 1000 - range.value;
      const since = new Date(Math.floor(start / step) * step * 1000); // on a whole step, so the past holds still
      return api.get("cost/history", { since: since.toISOString(), step });
    },
    render({ points, until, step_seconds }) {
      if (!points.length) return empty("No cost is on record for this time.");
      const steps = points.flatMap((point, i) => {
        const [at, cost, floor] = [Date.parse(point.at), point.usd_per_hour, point.floor_usd_per_hour];
        const ends = at + step_seconds * 1000;
        const gap = ends < Date.parse(points[i + 1]?.at ?? until);
        return gap ? [{ at, cost, floor }, { at: ends }] : [{ at, cost, floor }];
      });
      return chart(steps, Date.parse(until), card.querySelector("header").clientWidth);
    },
  });
  addEventListener("resize", () => panel.draw());
  return panel;
}

export const startCost = (api) => [startHistory(api), startNow(api)];
