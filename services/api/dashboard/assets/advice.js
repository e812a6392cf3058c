// What Joiner would do and save. The panel stays hidden unless Joiner only observes.

import { byId, h } from "./dom.js";
import { count, counted, monthly, usd } from "./format.js";
import { Panel } from "./panel.js";
import { Pager, badge, links, muted, rows, split } from "./widgets.js";

const PAGE = 5;

const purchases = (nodes) => nodes.map((each) => `${each.purchase.instance_type} at ${usd(each.purchase.usd_per_hour)}/h`);
const launch = (each) => split(h("p", {}, purchases([each])), muted(counted(each.pods, "pod")));

const step = ({ reason, message, removed, launched }) => [
  split(h("p", {}, message), badge(reason)),
  links("node", removed.map((each) => each.node).filter((name) => !name.includes("/"))), // new/1 does not exist
  launched.length > 0 && muted(`Replaced by ${purchases(launched).join(", ")}`),
];

const obstacle = (kind) => (each) => [
  split(h("p", {}, each.message), h("span", { class: "muted number" }, counted(each.count, kind))),
  links(kind, each.examples, 3),
];

const LISTS = [
  ["steps", "Would remove", step],
  ["launches", "Would launch", launch],
  ["kept", "Would keep", obstacle("node")],
  ["unschedulable", "Would leave pending", obstacle("pod")],
];

function headline(advice) {
  const saved = advice.usd_per_hour_saved;
  const amount = `${usd(Math.abs(saved), 2)} an hour, ${monthly(Math.abs(saved))}`;
  const verdict = saved > 0 ? `Joiner would save ${advice.settled ? "" : "at least "}${amount}.` : "Joiner finds nothing to save.";
  const costs = [
    `${usd(advice.usd_per_hour_now)} an hour now`,
    advice.launches.length > 0 && `${usd(advice.usd_per_hour_after_launches)} with nodes for the pending pods`,
    `${usd(advice.usd_per_hour_settled)} after all steps`,
    advice.unpriced_nodes > 0 && `not counting ${counted(advice.unpriced_nodes, "node")} without a price`,
  ];
  return [h("p", { class: "answer" }, h("b", {}, verdict)), muted(costs.filter(Boolean).join(", "), ".")];
}

export function startAdvice(api) {
  const pagers = LISTS.map(() => new Pager(PAGE, () => panel.draw()));
  let observing;
  const panel = new Panel(byId("advice"), {
    async load() {
      observing ??= (await api.get("mode")).observe;
      for (const id of ["advice", "mode"]) byId(id).hidden = !observing;
      return observing ? api.get("advice") : null;
    },
    render(advice) {
      if (!advice) return null;
      const list = ([key, title, draw], i) => {
        const items = pagers[i].show(advice[key], (shown) => rows(shown, draw));
        return advice[key].length > 0 && h("div", {}, h("h3", {}, `${title} (${count(advice[key].length)})`), items);
      };
      return [headline(advice), h("div", { class: "shares" }, LISTS.map(list))];
    },
  });
  return panel;
}
