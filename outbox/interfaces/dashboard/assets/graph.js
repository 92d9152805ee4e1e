// A flow, drawn from left to right: each step stands one column past the last that it waits for.

import { svg } from "./dom.js";
import { link, toneOf, words } from "./parts.js";

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN, LETTERS] = [164, 52, 212, 72, 20, 16];
const MOST_CURVES = 5000;

/** Columns of places. An edge that skips a column gets an empty place there, so it runs behind no step. */
function arrange(steps) {
  const places = new Map(steps.map((step) => [step.name, { step, parents: [] }]));
  const columns = [];
  const put = (place, column) => (columns[column] ??= []).push(Object.assign(place, { column }));
  const reach = (place, column) => {
    while (place.column < column) {
      if (!place.onward) put((place.onward = { source: place.step ?? place.source, parents: [place] }), place.column + 1);
      place = place.onward;
    }
    return place;
  };
  const settle = (place) => {
    if (place.column !== undefined) return place;
    const parents = place.step.after.filter((name) => places.has(name)).map((name) => settle(places.get(name)));
    const last = Math.max(-1, ...parents.map((parent) => parent.column));
    place.parents = parents.map((parent) => reach(parent, last));
    put(place, last + 1);
    return place;
  };
  places.forEach(settle);
  const rows = Math.max(...columns.map((column) => column.length));
  const pull = ({ parents }) => parents.reduce((sum, parent) => sum + parent.y / parents.length, 0);
  for (const column of columns) {
    column.sort((one, other) => pull(one) - pull(other)).forEach((place, row) => {
      place.x = MARGIN + place.column * COLUMN;
      place.y = MARGIN + (row + (rows - column.length) / 2) * ROW + HEIGHT / 2;
    });
  }
  return { places: columns.flat(), width: (columns.length - 1) * COLUMN + WIDTH, height: (rows - 1) * ROW + HEIGHT };
}

function edge(from, to) {
  const [start, bend] = [from.x + WIDTH, (from.x + WIDTH + to.x) / 2];
  return svg("path", {
    class: (from.step ?? from.source).status === "delivered" ? "edge passed" : "edge",
    d: `M${start},${from.y}C${bend},${from.y} ${bend},${to.y} ${to.x},${to.y}${to.step ? "" : `h${WIDTH}`}`,
  });
}

function box({ step, x, y }) {
  const letters = [...step.name];
  return svg("a", { class: toneOf(step.status), href: link("message", { id: step.task_id }), "aria-label": `${step.name}: ${words(step.status)}` },
    svg("title", null, [step.name, step.destination, step.last_error].filter(Boolean).join("\n")),
    svg("rect", { x, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 9 }),
    svg("text", { x: x + 13, y: y - 4 }, letters.length > LETTERS ? `${letters.slice(0, LETTERS - 1).join("")}…` : step.name),
    svg("text", { x: x + 13, y: y + 14 }, words(step.status)),
  );
}

/** Null for a graph too dense to read. */
export function graph(steps) {
  const { places, width, height } = arrange(steps);
  if (places.flatMap((place) => place.parents).length > MOST_CURVES) return null;
  return svg("svg", { class: "graph", width: width + 2 * MARGIN, height: height + 2 * MARGIN },
    places.map((place) => place.parents.map((parent) => edge(parent, place))),
    places.filter((place) => place.step).map(box),
  );
}
