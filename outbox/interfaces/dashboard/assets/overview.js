// The front page: is everything moving, and if not, where is it stuck?

import { chart } from "./chart.js";
import { destinationTable, houseCells, warnings } from "./cluster.js";
import { h } from "./dom.js";
import { card, compact, counted, duration, link, number, sentence, title, to, when } from "./parts.js";
import { get } from "./server.js";

const TILES = { pending: "", retrying: "warn", held: "warn", dead: "bad", delayed: "", delivered: "" };

function tiles({ counts, estimated }) {
  return h("div", { class: "tiles" }, Object.entries(TILES).map(([status, tone]) =>
    h("a", { class: `tile ${counts[status] ? tone : ""}`, href: link("messages", { status }) },
      h("small", null, sentence(status), estimated.includes(status) && " (estimate)"),
      h("strong", null, estimated.includes(status) ? compact(counts[status]) : number(counts[status])))));
}

function charts({ span, throughput, lag }, oldest) {
  const [end, rate] = throughput.at(-1);
  return h("div", { class: "columns" },
    card("Throughput", rate !== null && `${compact(rate)} delivered a second`,
      chart({ label: "Messages delivered a second", points: throughput, end, span, tone: "busy", spell: compact })),
    card("Lag", oldest ? `the oldest pending message has waited ${duration(oldest)}` : "nothing is pending",
      chart({
        label: "Age of the oldest pending message",
        blank: "sampled while the dashboard is open",
        points: lag, end: Math.max(end, lag.at(-1)[0]), span, tone: "warn", spell: duration, units: [1, 60, 3600, 86400],
      })),
  );
}

export async function overview() {
  const [report, series] = await Promise.all([get("overview"), get("charts")]);
  const stale = Date.now() - Date.parse(report.at) > 5000;
  return [
    title("Overview", null, stale && h("small", null, "counted ", when(report.at))),
    warnings(report),
    tiles(report),
    charts(series, report.oldest_pending_seconds),
    card("Destinations", report.destination_count > 6 && to("destinations", null, `All ${number(report.destination_count)}`),
      destinationTable(report.destinations.slice(0, 6))),
    card("Houses", to("houses", null, counted(report.relays.length, "relay")), houseCells(report.houses)),
  ];
}
