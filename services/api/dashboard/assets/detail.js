// The drawer that answers "why?" for one node, pod or decision.

import { path } from "./api.js";
import { byId, h, refocus, show } from "./dom.js";
import { change, count, counted, moment, sentence, usd, words } from "./format.js";
import { Panel } from "./panel.js";
import { Pager, badge, facts, link, links, muted, rows, section, split, table } from "./widgets.js";

const lead = (state, summary) => [badge(state), h("p", { class: "answer" }, summary)];
const part = (title, content) => content && [h("h3", {}, title), content];
const decisionLink = (id) => id && link("decision", id);
const tally = (counts) => Object.entries(counts).map(([rule, n]) => `${count(n)} by ${words(rule)}`).join(", ");

function timeline(steps, draw) {
  const step = (each) => h("li", {}, h("p", {}, draw(each)), muted(moment(each.at), ", ", each.by ?? each.writer));
  return h("ol", { class: "timeline" }, steps.map(step));
}

const refusals = (items) =>
  rows(items, (each) => [
    split(h("p", {}, each.nodepool && h("b", {}, `NodePool ${each.nodepool}: `), each.message), badge(each.code)),
    tally(each.removed) && muted(`Offerings ruled out: ${tally(each.removed)}`),
  ]);

function offers(purchase, choice) {
  const columns = [
    { title: "Rank", cell: (each) => (each === purchase ? h("b", { class: "good" }, "Chosen") : muted("Runner-up")) },
    { title: "Type", cell: (each) => each.instance_type },
    { title: "Zone", cell: (each) => each.zone },
    { title: "Capacity", cell: (each) => each.capacity_type },
    { title: "An hour", number: true, cell: (each) => usd(each.usd_per_hour, 4) },
  ];
  const rest = choice && tally(choice.ruled_out);
  return [
    table(columns, [purchase, ...(choice?.runners_up ?? [])]),
    rest && h("p", { class: "muted" }, `Ruled out, of ${counted(choice.offerings, "offering")}: ${rest}`),
  ];
}

function cause({ message, at, decision, pods, replaces }) {
  const known = facts({
    When: at && moment(at),
    Decision: decisionLink(decision),
    For: pods?.length && links("pod", pods),
    Replaces: replaces?.length && links("node", replaces),
  });
  return [h("p", {}, message), known];
}

function pod(why) {
  const home = why.node ?? why.nodeclaim;
  const step = (each) => [each.message, " ", each.decision && link("decision", each.decision, "Decision")];
  return [
    lead(why.state, why.summary),
    facts({ Node: home && link("node", home), Decision: decisionLink(why.pending?.decision) }),
    section("Refusals", why.pending?.refusals, refusals),
    section("History", why.history, (steps) => timeline(steps, step)),
  ];
}

function node({ why, steps }) {
  const blocker = (each) => split(h("p", {}, each.message), badge(each.code));
  return [
    lead(why.state, why.summary),
    facts({ NodeClaim: why.nodeclaim, NodePool: why.nodepool }),
    part(why.state === "gone" ? "Why it was removed" : "Why it is leaving", why.removal && cause(why.removal)),
    section("Why it stays", why.kept?.blockers, (blockers) => rows(blockers, blocker)),
    part("Why it was launched", cause({ ...why.origin, message: `It ${why.origin.message}.` })),
    part("Why this type", why.purchase && offers(why.purchase, why.choice)),
    section("Timeline", steps, () => timeline(steps, (each) => each.summary)),
  ];
}

function replayer(api, id) {
  const result = h("div", { role: "status" });
  const notice = (tone, text) => h("p", { class: `notice ${tone}` }, text);
  const columns = ["recorded", "replayed"].map((side) => ({ title: `As ${side}`, cell: (each) => each[side] }));
  async function onclick() {
    show(result, notice("muted", "Replaying…"));
    try {
      const { matches, summary, differences } = await api.post(path("decisions", id, "replay"));
      show(result, notice(matches ? "good" : "bad", summary), differences.length > 0 && table(columns, differences));
    } catch (error) {
      show(result, notice("bad", `Cannot replay it: ${error.message}`));
    }
  }
  return [h("button", { type: "button", "data-key": "replay", onclick }, "Replay"), result];
}

function decision(made, pager, replay) {
  const removed = (each) => [split(link("node", each.node), `${usd(each.usd_per_hour)}/h`), links("pod", each.pods)];
  const launched = (each) => [
    split(link("node", each.claim), muted(`NodePool ${each.nodepool}`)),
    offers(each.purchase, each.choice),
    links("pod", each.pods),
  ];
  const followUp = ({ type, data }) => [words(type), data.outcome && words(data.outcome), data.message];
  return [
    lead(made.status, made.summary),
    facts({
      When: moment(made.at),
      Cost: change(made.usd_per_hour),
      Floor: made.floor_usd_per_hour && `${usd(made.floor_usd_per_hour)}/h`,
      Planner: made.planner,
      Check: replay,
    }),
    section("Removes", made.removed, (nodes) => rows(nodes, removed)),
    section("Launches", made.nodes, (nodes) => pager.show(nodes, (shown) => rows(shown, launched))),
    section("Refuses", made.unschedulable, (all) => rows(all, (each) => [links("pod", each.pods), refusals(each.refusals)])),
    section("What came of it", made.follow_ups, (all) => timeline(all, (each) => followUp(each).filter(Boolean).join(": "))),
  ];
}

export function startDetail(api) {
  const [dialog, body] = [byId("detail"), byId("detail-body")];
  let panel;
  let opener;
  const views = {
    pod: (name) => ({ load: () => api.get(path("why", "pods", ...name.split("/"))), render: pod }),
    node: (name) => ({
      async load() {
        const why = await api.get(path("why", "nodes", name));
        const steps = await api.items(path("nodeclaims", why.nodeclaim, "timeline")).catch((error) => {
          if (error.status !== 404) throw error;
          return []; // the log does not know every claim
        });
        return { why, steps };
      },
      render: node,
    }),
    decision(id) {
      const [pager, replay] = [new Pager(10, () => panel.draw()), replayer(api, id)];
      return { load: () => api.get(path("decisions", id)), render: (made) => decision(made, pager, replay) };
    },
  };

  function forget() {
    panel?.stop();
    panel = null;
    show(body);
  }

  document.addEventListener("ask", ({ detail: { kind, name } }) => {
    if (!dialog.open) opener = { region: document.activeElement.closest("section"), key: document.activeElement.dataset.key };
    forget();
    show(byId("detail-title"), `${sentence(kind)} ${name}`);
    panel = new Panel(body, views[kind](name));
    dialog.showModal();
    byId("close").focus();
  });
  byId("close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => {
    if (dialog.open) return;
    forget();
    refocus(opener.region, opener.key); // the button that opened it may have been drawn anew
  });
  return { nudge: () => panel?.nudge() };
}
