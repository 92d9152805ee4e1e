// Searching for messages, and one message with its repairs.

import { h } from "./dom.js";
import { action, badge, card, counted, empty, facts, note, notice, sentence, table, title, to, toneOf, when, words } from "./parts.js";
import { choice, field, filters } from "./search.js";
import { get } from "./server.js";

const STATUSES = ["pending", "retrying", "held", "dead", "delayed", "waiting", "awaiting_report", "delivered", "cancelled"];
const CHOICES = {
  "": "any",
  "dead,retrying": "dead or retrying",
  "pending,retrying,held,dead": "in the backlog",
  ...Object.fromEntries(STATUSES.map((status) => [status, words(status)])),
};
const LONGEST_SHOWN = 100_000;

const failed = ({ status }) => status === "dead" || status === "retrying";
const retried = ({ changed }) => (changed ? `${counted(changed, "message")} will be sent again.` : "Nothing was left to retry.");

function results({ rows, more }) {
  if (!rows.length) return card(null, null, empty("No message matches", "Finished messages are purged after their retention."));
  return card(null, null,
    table(rows, (it) => it.task_id, {
      Message: (it) => [to("message", { id: it.task_id }, it.task_id), note(it.task_name)],
      Status: (it) => badge(it.status),
      Destination: (it) => [it.destination, it.status !== "delivered" && note(it.last_error)],
      Key: (it) => it.ordering_key && to("messages", { key: it.ordering_key }, it.ordering_key),
      "#Attempts": (it) => it.attempts,
      "#Accepted": (it) => when(it.created_at),
    }),
    h("footer", { class: "faint" }, more ? `The latest ${rows.length}. Narrow the search to see others.` : counted(rows.length, "message")));
}

export async function messages(query) {
  // A filter that cannot be read must stay on the page, to be corrected.
  const found = await get("messages", query).catch((error) => (error.status === 400 ? { error } : Promise.reject(error)));
  return [
    title("Messages", null, found.rows?.some(failed) && action("Retry all that match", "retry", query, {
      ask: async () => `Retry ${counted((await get("retryable", query)).count, "dead or retrying message")}?`,
      done: retried,
    })),
    filters("messages",
      choice(query, "status", "Status", CHOICES),
      field(query, "id", "Task id"),
      field(query, "task_name", "Task name"),
      field(query, "destination", "Destination", "kafka:orders"),
      field(query, "key", "Ordering key"),
      field(query, "house", "House", "0-4"),
      field(query, "since", "Since", "2h")),
    found.error ? notice("warn", sentence(found.error.message)) : results(found),
  ];
}

// The last message read whole. A large payload is not fetched again while its row is unchanged.
let large;

async function read(id) {
  if (large?.task_id === id) {
    const [row] = (await get("messages", { id })).rows;
    if (row?.updated_at === large.updated_at && row.status === large.status) return large;
  }
  const it = await get("message", { id });
  large = it.payload_bytes > LONGEST_SHOWN ? it : null;
  return it;
}

export async function message({ id = "" }) {
  const it = await read(id);
  const finished = it.status === "delivered" || it.status === "cancelled";
  const flow = it.headers["flow-id"];
  const cut = it.payload.length > LONGEST_SHOWN;
  return [
    title(it.task_id, it.status,
      failed(it) && action("Retry", "retry", { id }, { done: retried, tone: "primary" }),
      !finished && action("Cancel", "cancel", { id }, {
        ask: () => `Cancel ${id}${flow ? " and the steps that wait for it" : ""}? This cannot be undone.`,
        done: ({ changed }) => (changed ? "Cancelled." : "It had already finished."),
        tone: "bad",
      })),
    notice(toneOf(it.status), it.why),
    h("div", { class: "columns" },
      card("Message", null, facts({
        "Task name": it.task_name,
        "Ordering key": it.ordering_key && to("messages", { key: it.ordering_key }, it.ordering_key),
        Flow: flow && to("flow", { id: flow }, flow),
        House: it.house_number,
        Accepted: when(it.created_at),
        Changed: when(it.updated_at),
      })),
      card("Delivery", null, facts({
        Destination: it.destination && to("messages", { destination: it.destination }, it.destination),
        "Notify config": h("code", null, it.notify),
        Attempts: it.attempts,
        Due: it.due_at && when(it.due_at),
        "Last error": it.last_error,
      }))),
    card("Payload",
      [counted(it.payload_bytes, "byte"), it.payload_encoding === "base64" && ", shown as base64", cut && ". This is its start: outbox show prints it all"],
      h("pre", null, it.payload.slice(0, LONGEST_SHOWN))),
    Object.keys(it.headers).length > 0 && card("Headers", "outbox show --reveal prints hidden values", facts(it.headers)),
  ];
}
