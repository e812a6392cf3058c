// Pending pods, blocked savings and decisions; and all the panels, started in the order of their figures.

import { startAdvice } from "./advice.js";
import { startCost } from "./cost.js";
import { byId, h } from "./dom.js";
import { Figure } from "./figures.js";
import { change, count, counted, moment, monthly, sentence, usd } from "./format.js";
import { startNodes } from "./nodes.js";
import { Panel } from "./panel.js";
import { Cursors, Pager, badge, empty, link, links, muted, rows, split } from "./widgets.js";

const MOST_PENDING = 5000;
const MOST_BLOCKED = 1000;
const DECISIONS_PER_PAGE = 6;

function startPending(api) {
  const figure = new Figure("Pending pods");
  const pager = new Pager(4, () => panel.draw());
  const group = ([summary, pods]) => [
    split(links("pod", pods.map((pod) => pod.name), 2), badge(pods[0].code)),
    h("p", { class: "muted" }, summary),
  ];
  const panel = new Panel(byId("pending"), {
    load: () => api.items("pending-pods", {}, MOST_PENDING + 1),
    onError: () => figure.doubt(),
    render(pods) {
      const refused = pods.filter((pod) => pod.code === "refused");
      const cut = pods.length > MOST_PENDING;
      const note = refused.length ? `${count(refused.length)} can get no node` : "None is refused";
      figure.set(cut ? `${count(MOST_PENDING)}+` : count(pods.length), cut ? "Only the first are shown" : note, refused.length ? "warn" : "");
      if (!pods.length) return empty("No pod is waiting for a node.");
      const groups = Map.groupBy(new Set([...refused, ...pods]), (pod) => sentence(pod.reason));
      return pager.show([...groups], (shown) => rows(shown, group));
    },
  });
  return panel;
}

function startBlocked(api) {
  const figure = new Figure("Blocked savings");
  const pager = new Pager(4, () => panel.draw());
  const panel = new Panel(byId("blocked"), {
    load: () => api.get("savings/blocked", { limit: MOST_BLOCKED }),
    onError: () => figure.doubt(),
    render({ blocked_usd_per_hour: total, by_blocker: blockers, items, estimate }) {
      figure.set(`${usd(total, 2)}/h`, monthly(total), total ? "warn" : "");
      if (!blockers.length) return empty("Nothing blocks a saving.");
      const blocker = ({ code, subject, nodes, blocked_usd_per_hour: amount }) => {
        const same = (each) => each.code === code && each.subject.kind === subject.kind && each.subject.name === subject.name;
        return [
          split(h("p", {}, `${subject.kind} `, h("b", {}, subject.name)), h("span", { class: "number" }, `${usd(amount)}/h`)),
          h("p", {}, badge(code), " ", muted(subject.annotation, " ", `keeps ${counted(nodes, "node")}`)),
          links("node", items.filter((node) => node.blockers.some(same)).map((node) => node.name), 2),
        ];
      };
      const method = h("details", { class: "muted" }, h("summary", {}, "How this is estimated"), estimate);
      return [pager.show(blockers, (shown) => rows(shown, blocker)), method];
    },
  });
  return panel;
}

function startDecisions(api) {
  const cursors = new Cursors(DECISIONS_PER_PAGE, () => panel.reload());
  const entry = (each) => [
    split(link("decision", each.id, each.summary), h("span", { class: "number" }, change(each.usd_per_hour))),
    h("p", {}, muted(moment(each.at)), " ", each.kind === "remove" && badge(each.status)),
  ];
  const panel = new Panel(byId("decisions"), {
    load: () => api.get("decisions", cursors.query),
    render: (page) => [
      page.items.length
        ? h("ol", { class: "timeline" }, page.items.map((each) => h("li", { class: each.kind }, entry(each))))
        : empty("Nothing has been decided yet."),
      cursors.buttons(page),
    ],
  });
  return panel;
}

export const startPanels = (api) => [
  ...startCost(api),
  ...[startPending, startBlocked, startNodes, startDecisions, startAdvice].map((start) => start(api)),
];
