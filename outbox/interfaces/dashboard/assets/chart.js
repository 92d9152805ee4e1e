// A line over the last minutes.

import { svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [600, 180, 48, 586, 10, 156];
const clock = (seconds, timeStyle) => new Date(seconds * 1000).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });

/** The least round number whose double reaches `peak`. */
function halfway(peak, units) {
  const unit = units.findLast((size) => peak >= 2 * size) ?? 1;
  const power = unit * 10 ** Math.floor(Math.log10(Math.max(peak / unit / 2, 1)));
  return power * [1, 2, 3, 5, 10].find((factor) => 2 * factor * power >= peak);
}

/** `points` are [seconds since the epoch, value]. A null value leaves a gap, and `blank` explains a late start. */
export function chart({ label, blank, points, end, span, tone, spell, units = [1] }) {
  const step = halfway(Math.max(0, ...points.map(([, value]) => value)), units);
  const x = (time) => RIGHT - ((end - time) / span) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - (value / (2 * step)) * (BOTTOM - TOP);
  const visible = points.filter(([time]) => time >= end - span);
  const runs = [[]];
  for (const [time, value] of visible) {
    if (value === null) runs.push([]);
    else runs.at(-1).push([x(time), y(value)]);
  }
  const minutes = Array.from({ length: span / 60 }, (_, back) => (Math.floor(end / 60) - back) * 60);
  return svg("svg", { class: `chart ${tone}`, viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    [0, step, 2 * step].map((value) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
    ]),
    minutes.map((time) => svg("text", { x: x(time), y: HEIGHT - 6, "text-anchor": "middle" }, clock(time, "short"))),
    blank && points[0][0] > end - span / 2 && svg("text", { x: LEFT + 12, y: y(step) - 10 }, blank),
    runs.filter((run) => run.length).map((run) => [
      svg("path", { class: "area", d: `M${run[0][0]},${BOTTOM}L${run.join("L")}V${BOTTOM}` }),
      svg("path", { class: "curve", d: `M${run[0]}L${run.join("L")}` }),
    ]),
    visible.filter(([, value]) => value !== null).map(([time, value]) =>
      svg("rect", { class: "point", x: x(time) - 4, y: TOP, width: 8, height: BOTTOM - TOP },
        svg("title", null, `${spell(value)} at ${clock(time, "medium")}`))),
  );
}
