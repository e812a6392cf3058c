// The nodes, with their fill and price. The server sorts, searches and pages.

import { byId, h } from "./dom.js";
import { count, usd } from "./format.js";
import { Panel } from "./panel.js";
import { Cursors, badge, empty, fill, link, muted, table } from "./widgets.js";

const PAGE = 15;
const TYPING_MS = 200;

const COLUMNS = [
  { key: "name", title: "Name", cell: (node) => link("node", node.name) },
  { key: "nodepool", title: "Pool", cell: (node) => node.nodepool },
  { key: "instance_type", title: "Type", cell: (node) => [node.instance_type, node.capacity_type === "spot" && muted(" spot")] },
  { key: "zone", title: "Zone", cell: (node) => node.zone },
  { key: "phase", title: "Phase", cell: (node) => badge(node.phase) },
  { key: "cpu_fill", title: "CPU", cell: (node) => fill(node.cpu_fill) },
  { key: "memory_fill", title: "Memory", cell: (node) => fill(node.memory_fill) },
  { key: "pods", title: "Pods", number: true, cell: (node) => count(node.pods) },
  { key: "usd_per_hour", title: "An hour", number: true, cell: (node) => usd(node.usd_per_hour) },
];

export function startNodes(api) {
  const cursors = new Cursors(PAGE, () => panel.reload());
  let order = { sort: "usd_per_hour", descending: true };
  let typing;
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => cursors.go(), TYPING_MS);
  };
  const search = h("input", { type: "search", "aria-label": "Search nodes", placeholder: "Search", maxlength: 200, oninput });
  byId("nodes").querySelector("header").append(search);

  function heading({ key, title, number = false }) {
    const current = key === order.sort;
    const onclick = () => {
      order = { sort: key, descending: current ? !order.descending : number };
      cursors.go();
    };
    const content = h("button", { type: "button", "data-key": key, onclick }, title);
    return { content, sort: current ? (order.descending ? "descending" : "ascending") : null };
  }

  const panel = new Panel(byId("nodes"), {
    async load() {
      const query = { ...cursors.query, sort: order.sort, order: order.descending ? "desc" : "asc", search: search.value.trim() || null };
      return { query, ...(await api.get("nodes", query)) }; // a new order shows even if the rows stay the same
    },
    render(page) {
      const none = page.query.search ? "No node matches." : "There are no nodes. They appear when pods need room.";
      return [page.total ? table(COLUMNS, page.items, heading) : empty(none), cursors.buttons(page)];
    },
  });
  return panel;
}
