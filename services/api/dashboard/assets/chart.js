// Cost and its floor over time, as steps. The pointer or the arrow keys pick a moment to read.

import { h, show, svg } from "./dom.js";
import { moment, usd } from "./format.js";
import { muted } from "./widgets.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [190, 10, 24, 58, 6];
const DAY_MS = 86_400_000;

function roundStep(most) {
  const rough = (most || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((each) => each * power >= rough);
}

function tick(time, span) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...(span < 600_000 && { second: "2-digit" }) };
  return new Date(time).toLocaleString([], span > 2 * DAY_MS ? { month: "short", day: "numeric" } : clock);
}

/** Points are `{ at, cost, floor }`, oldest first. Each holds until the next, and the last one until `end`. */
export function chart(points, end, width) {
  const start = points[0].at;
  const span = Math.max(end - start, 1);
  const most = Math.max(...points.flatMap((point) => [point.cost ?? 0, point.floor ?? 0]));
  const step = roundStep(most);
  const levels = Math.max(1, Math.ceil(most / step));
  const x = (time) => LEFT + ((time - start) / span) * (width - LEFT - RIGHT);
  const y = (amount) => HEIGHT - BOTTOM - (amount / (levels * step)) * (HEIGHT - TOP - BOTTOM);

  const until = (i) => x(points[i + 1]?.at ?? end);
  const trace = (key, draw) => points.map((point, i) => (point[key] == null ? "" : draw(point, i))).join("");
  const line = (key) =>
    trace(key, (point, i) => `${points[i - 1]?.[key] == null ? "M" : "L"}${x(point.at)},${y(point[key])}H${until(i)}`);
  const area = trace("cost", (point, i) => `M${x(point.at)},${y(0)}V${y(point.cost)}H${until(i)}V${y(0)}Z`);

  const grid = Array.from({ length: levels + 1 }, (_, i) => [
    svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(i * step), y2: y(i * step) }),
    svg("text", { x: LEFT - 8, y: y(i * step) + 4, "text-anchor": "end" }, usd(i * step, step < 1 ? 2 : 0)),
  ]);
  const times = ["start", "middle", "middle", "end"].map((anchor, i) => {
    const time = start + (span * i) / 3;
    return svg("text", { x: x(time), y: HEIGHT - 5, "text-anchor": anchor }, tick(time, span));
  });

  const cursor = svg("line", { class: "cursor", y1: TOP, y2: y(0) });
  const legend = h("p", { class: "legend" });
  let picked;
  function pick(index, pointing = true) {
    picked = Math.max(0, Math.min(points.length - 1, index));
    const { at, cost, floor } = points[picked];
    for (const edge of ["x1", "x2"]) cursor.setAttribute(edge, x(at));
    cursor.setAttribute("visibility", pointing ? "visible" : "hidden");
    const series = [h("span", { class: "good" }, `━ Cost ${usd(cost)}`)];
    show(legend, series, h("span", { class: "warn" }, `┅ Floor ${usd(floor)}`), muted(moment(at)));
  }
  const rest = () => pick(Infinity, false);
  rest();

  const attributes = {
    class: "chart",
    viewBox: `0 0 ${width} ${HEIGHT}`,
    role: "img",
    tabindex: 0,
    "data-key": "chart",
    "aria-label": `Cost and floor since ${moment(start)}. The arrow keys move through time.`,
    onpointermove: (event) => {
      const position = (event.offsetX / event.currentTarget.clientWidth) * width;
      pick(points.findLastIndex((point) => x(point.at) <= position));
    },
    onpointerleave: rest,
    onkeydown: (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!move) return;
      legend.setAttribute("aria-live", "polite");
      pick(picked + move);
    },
  };
  const paths = Object.entries({ area, cost: line("cost"), floor: line("floor") });
  return [legend, svg("svg", attributes, grid, times, paths.map(([name, d]) => svg("path", { class: name, d })), cursor)];
}
