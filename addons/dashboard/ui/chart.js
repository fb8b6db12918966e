import { h } from "./dom.js";
import * as format from "./format.js";
import { card, choice, href } from "./widgets.js";

const ranges = new Map([["5m", 5], ["15m", 15], ["1h", 60]]);
// The grid samples more often than this whenever it can be read.
const outage = 150_000;

// pointer is where the plot is pointed at, from 0 to 1 across, or null.
export function loadChart({ route, now, summary, view, pointer }) {
  const trend = [...(view.trend ?? []), ...(summary.outages ? [] : [{ time: now, running: summary.running, queued: summary.queued }])];
  const age = now - (trend[0]?.time ?? now);
  const range = ranges.has(route.query.range) ? route.query.range : [...ranges.keys()].find((key) => ranges.get(key) * 60_000 >= age) ?? "1h";
  const minutes = ranges.get(range);
  const across = (time) => 100 - (100 * (now - time)) / (minutes * 60_000);
  const points = trend.filter((point) => across(point.time) >= 0);
  const peak = (series) => Math.max(0, ...points.map((point) => point[series]));
  const step = roundStep(Math.max(peak("running"), peak("queued")) / 4);
  const down = (value) => 100 - (100 * value) / (4 * step);

  const draw = (series) => stretches(points).map((stretch) => {
    const [first, ...rest] = stretch.map((point) => [across(point.time).toFixed(2), down(point[series]).toFixed(2)]);
    const line = `M${first}${rest.map((xy) => `L${xy}`).join("")}`;
    return [h(`path.area.${series}`, { d: `${line}V100H${first[0]}Z` }), h(`path.line.${series}`, { d: line })];
  });
  const distance = (point) => Math.abs(across(point.time) - 100 * pointer);
  const pointed = pointer !== null && points.toSorted((a, b) => distance(a) - distance(b))[0];
  const shown = pointed || points.at(-1);
  const ticks = [0, 1, 2, 3, 4];
  const divisions = minutes === 60 ? 4 : 5;

  return card("Load",
    choice("Time shown", [...ranges.keys()].map((key) => ({ to: href(route, { range: key }), chosen: key === range, text: key }))),
    h("div.legend",
      ["running", "queued"].map((series) => h("span", h(`i.${series}`), format.sentence(series), shown && h("b", format.number(shown[series])))),
      pointed && h("span", `at ${format.clock(pointed.time)}`)),
    h("div.chart", {
      role: "img",
      "aria-label": `In the last ${minutes} minutes, at most ${format.count(peak("running"), "session")} ran and ${peak("queued")} were queued.`,
    },
    h("div.y-axis", ticks.map((i) => h("span", format.number((4 - i) * step)))),
    h("div.plot",
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        ticks.map((i) => h("line.rule", { x1: 0, x2: 100, y1: 25 * i, y2: 25 * i })), draw("queued"), draw("running"),
        pointed && h("line.cursor", { x1: across(pointed.time), x2: across(pointed.time), y1: 0, y2: 100 })),
      shown && ["queued", "running"].map((series) => h(`i.${series}`, { style: `left: ${across(shown.time)}%; top: ${down(shown[series])}%` }))),
    h("div.x-axis", Array.from({ length: divisions }, (_, i) => h("span", `−${minutes - (i * minutes) / divisions}m`)), h("span", "now"))));
}

// roundStep returns a round, whole number that is at least least.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].map((n) => n * power).find((n) => Number.isInteger(n) && n >= least);
}

// stretches splits points where the grid could not be read.
function stretches(points) {
  const all = [];
  points.forEach((point, i) => {
    if (i === 0 || point.time - points[i - 1].time > outage) all.push([]);
    all.at(-1).push(point);
  });
  return all;
}
