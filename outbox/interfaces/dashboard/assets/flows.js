// The latest flows, and one flow as a graph.

import { h } from "./dom.js";
import { graph } from "./graph.js";
import { action, badge, card, counted, empty, note, number, table, title, to, toneOf, when } from "./parts.js";
import { choice, field, filters } from "./search.js";
import { get } from "./server.js";

function progress({ status, step_count, unfinished, cancelled }) {
  const value = step_count - unfinished - cancelled;
  return [h("progress", { class: toneOf(status), value, max: step_count }), `${number(value)} of ${counted(step_count, "step")}`];
}

export async function flows(query) {
  const { rows, more } = await get("flows", query);
  return [
    title("Flows"),
    filters("flows", choice(query, "unfinished", "Status", { "": "any", yes: "running or stuck" }), field(query, "name", "Name")),
    card(null, null, rows.length
      ? table(rows, (it) => it.flow_id, {
        Flow: (it) => [to("flow", { id: it.flow_id }, it.name), note(it.flow_id)],
        Status: (it) => badge(it.status),
        Progress: progress,
        "#Accepted": (it) => when(it.created_at),
        "#Ended": (it) => when(it.finished_at),
      })
      : empty("No flow matches", "A flow is a set of messages that wait for each other. accept_flow starts one."),
    more && h("footer", { class: "faint" }, `The latest ${rows.length}. Narrow the search to see others.`)),
  ];
}

export async function flow({ id = "" }) {
  const it = await get("flow", { id });
  const drawn = it.steps.length === it.step_count && graph(it.steps);
  const retry = (step) => action("Retry", "retry", { id: step.task_id }, { done: () => `${step.name} will be sent again.` });
  return [
    title(it.name, it.status, it.unfinished > 0 && action("Cancel flow", "cancel-flow", { id }, {
      ask: () => `Cancel ${counted(it.unfinished, "unfinished step")}? This cannot be undone.`,
      done: ({ changed }) => `Cancelled ${counted(changed, "step")}.`,
      tone: "bad",
    })),
    card(it.flow_id, progress(it), drawn
      ? h("div", { class: "scroll" }, drawn)
      : empty("This flow is too large to draw", `Below are ${number(it.steps.length)} of its steps. outbox flow show lists them all.`)),
    card("Steps", ["accepted ", when(it.created_at)], table(it.steps, (step) => step.name, {
      Step: (step) => to("message", { id: step.task_id }, step.name),
      Status: (step) => badge(step.status),
      Destination: (step) => [step.destination, step.status !== "delivered" && note(step.last_error)],
      Result: (step) => step.result && h("code", { title: step.result }, step.result),
      "#Attempts": (step) => step.attempts,
      "#": (step) => (step.status === "dead" || step.status === "retrying") && retry(step),
    })),
  ];
}
