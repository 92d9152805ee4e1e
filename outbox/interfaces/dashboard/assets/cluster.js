// Destinations, houses and the relays that hold them.

import { h } from "./dom.js";
import { action, badge, card, counted, duration, empty, note, notice, number, sentence, table, title, to } from "./parts.js";
import { get } from "./server.js";

const BACKLOG = "pending,retrying,held,dead";

export const warnings = (report) =>
  report.warnings.length > 0 && h("div", { class: "stack" }, report.warnings.map((text) => notice("warn", sentence(text))));

function pauseButton({ destination, state }) {
  return state === "paused"
    ? action("Resume", "resume", { destination }, { done: () => `Resumed ${destination}.` })
    : action("Pause", "pause", { destination }, {
      ask: () => `Pause ${destination} on every relay? Its messages wait until you resume it.`,
      done: () => `Paused ${destination}.`,
    });
}

export function destinationTable(rows) {
  if (!rows.length) return empty("Nothing is waiting", "A destination is listed while it has unfinished messages, or is paused.");
  const count = (status) => ({ destination, counts }) =>
    counts[status] ? to("messages", { destination, status }, number(counts[status])) : h("span", { class: "faint" }, "0");
  return table(rows, (it) => it.destination, {
    Destination: ({ destination, last_error }) =>
      [destination ? to("messages", { destination }, destination) : "Not yet read by a relay", note(last_error)],
    State: (it) => badge(it.state),
    "#Pending": count("pending"),
    "#Retrying": count("retrying"),
    "#Held": count("held"),
    "#Dead": count("dead"),
    "#Oldest": (it) => (it.oldest_age_seconds === null ? "–" : duration(it.oldest_age_seconds)),
    "#": (it) => it.destination && pauseButton(it),
  });
}

export const houseCells = (houses) =>
  h("div", { class: "houses" }, houses.map(({ house_number, owner, backlog }) =>
    h("a", {
      class: `house ${owner ? "good" : backlog ? "bad" : "idle"}`,
      href: "#/houses",
      title: `${owner ?? "No owner"}, ${counted(backlog, "message")} in line`,
    }, house_number)));

export async function destinations() {
  const { destinations: rows, destination_count: count } = await get("overview");
  return [
    title("Destinations", null, count > rows.length && note(`The ${rows.length} most troubled of ${number(count)}`)),
    card(null, null, destinationTable(rows)),
  ];
}

export async function houses() {
  const report = await get("overview");
  return [
    title("Houses"),
    warnings(report),
    card("Relays", null, report.relays.length
      ? table(report.relays, (it) => it.owner, {
        Relay: (it) => h("code", null, it.owner),
        Houses: (it) => it.houses,
        "Sends to": (it) => h("span", { title: it.sends_to.join("\n") }, ["http", ...it.sends_to].join(", ")),
      })
      : empty("No relay is running", "Start one with: outbox relay")),
    card("Houses", "One relay at a time holds a house", table(report.houses, (it) => it.house_number, {
      House: (it) => it.house_number,
      Owner: (it) => (it.owner ? h("code", null, it.owner) : badge("unowned")),
      "#Backlog": (it) => to("messages", { house: it.house_number, status: BACKLOG }, number(it.backlog)),
    })),
  ];
}
