// Schedules, and one schedule's runs.

import { h } from "./dom.js";
import { action, badge, card, empty, facts, note, notice, number, sentence, table, title, to, when } from "./parts.js";
import { get } from "./server.js";

function secondsIn(isoDuration) {
  const [, days = 0, seconds = 0] = isoDuration.match(/^P(?:(\d+)D)?(?:T([\d.]+)S)?$/);
  return days * 86400 + Number(seconds);
}

function exactly(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds % size === 0) ?? ["s", 1];
  return `${number(seconds / size)}${unit}`;
}

const timing = (it) => (it.cron ? [h("code", null, it.cron), ` ${it.timezone}`] : `every ${exactly(secondsIn(it.every))}`);
const nextTick = (it) => (it.status === "active" ? when(it.next_tick) : "–");
const wallClock = (moment) => moment.replace("T", " ").replace(/(\.\d+)?(Z|[+-]\d\d:\d\d)$/, " $2").replace(/Z|\+00:00/, "UTC");

const pauseButton = ({ name, status }) =>
  status === "paused"
    ? action("Resume", "resume-schedule", { name }, { done: () => `Resumed ${name}.` })
    : action("Pause", "pause-schedule", { name }, {
      ask: () => `Pause ${name}? It makes no runs until you resume it.`,
      done: () => `Paused ${name}.`,
    });

export async function schedules() {
  const { rows, more } = await get("schedules");
  return [
    title("Schedules"),
    card(null, null, rows.length
      ? table(rows, (it) => it.name, {
        Schedule: (it) => [to("schedule", { name: it.name }, it.name), note(it.problem ?? it.sends)],
        Status: (it) => badge(it.status),
        When: timing,
        "Next tick": nextTick,
        "Last run": (it) => (it.last_outcome ? [badge(it.last_outcome), " ", when(it.last_fired_at)] : "–"),
        "#Runs": (it) => number(it.run_count),
        "#Failures": (it) => number(it.failure_count),
        "#": pauseButton,
      })
      : empty("No schedules", "A schedule sends a message or starts a flow at each tick. save_schedule makes one."),
    more && h("footer", { class: "faint" }, `The first ${rows.length}. outbox schedule list shows more.`)),
  ];
}

export async function schedule({ name = "" }) {
  const it = await get("schedule", { name });
  return [
    title(it.name, it.status,
      action("Run now", "trigger-schedule", { name }, { ask: () => `Start an extra run of ${name}?`, done: () => "Started." }),
      pauseButton(it)),
    it.problem && notice("bad", sentence(it.problem)),
    h("div", { class: "columns" },
      card("Schedule", null, facts({
        Sends: it.sends, When: timing(it), Calendar: it.calendar, "Missed ticks": it.missed, Overlap: it.overlap,
      })),
      card("Next ticks", it.status === "paused" && "once it is resumed",
        h("dl", null, it.next_ticks.map((tick) => [h("dt", null, when(tick)), h("dd", null, wallClock(tick))])))),
    card("Runs", `${number(it.run_count)} in all, ${number(it.failure_count)} failed`, it.runs.length
      ? table(it.runs, (run) => run.run_id, {
        "Scheduled for": (run) => [
          run.outcome === "skipped"
            ? wallClock(run.scheduled_for)
            : to(run.is_flow ? "flow" : "message", { id: run.run_id }, wallClock(run.scheduled_for)),
          run.triggered && note("started by an operator"),
        ],
        Outcome: (run) => [badge(run.outcome), note(run.error)],
        "#Started": (run) => when(run.started_at),
        "#Took": (run) => (run.duration === null ? "–" : `${secondsIn(run.duration).toFixed(2)}s`),
      })
      : empty("No runs yet", "A running relay starts one at the next tick.")),
  ];
}
