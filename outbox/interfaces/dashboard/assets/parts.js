// The pieces that pages are made of.

import { h } from "./dom.js";
import { post } from "./server.js";

const TONES = {
  good: ["delivered", "finished", "succeeded", "active", "live", "ok"],
  busy: ["pending", "awaiting_report", "running"],
  warn: ["retrying", "held", "paused", "failing"],
  bad: ["dead", "stuck", "unavailable", "flagged", "failed", "offline"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "idle";
export const words = (name) => name.replaceAll("_", " ");
export const number = (value) => value.toLocaleString("en");
export const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const link = (page, query) => `#/${page}${query ? `?${new URLSearchParams(query)}` : ""}`;

export function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${number(Math.floor(seconds / size))}${unit}`;
}

export function when(moment) {
  if (!moment) return "–";
  const past = (Date.now() - Date.parse(moment)) / 1000;
  const text = Math.abs(past) < 1 ? "now" : past > 0 ? `${duration(past)} ago` : `in ${duration(-past)}`;
  return h("time", { datetime: moment, title: moment }, text);
}

export const badge = (state) => h("span", { class: `badge ${toneOf(state)}` }, words(state));
export const notice = (tone, ...content) => h("p", { class: `notice ${tone}` }, content);
export const empty = (heading, advice) => h("div", { class: "empty" }, h("strong", null, heading), h("small", null, advice));
export const note = (text) => text && h("small", { title: text }, text);
export const to = (page, query, text) => h("a", { href: link(page, query), title: text }, text);

export const title = (text, state, ...actions) =>
  h("div", { class: "title" }, h("h1", null, text), state && badge(state), h("div", { class: "actions" }, actions));

export const card = (heading, aside, ...content) =>
  h("section", { class: "card" }, heading && h("header", null, h("h2", null, heading), h("small", null, aside)), content);

export const facts = (pairs) =>
  h("dl", null, Object.entries(pairs).filter(([, value]) => value != null).map(([name, value]) =>
    [h("dt", null, name), h("dd", null, value)]));

/** `columns` maps headings to cells. A heading that starts with # is aligned as a number. */
export function table(rows, keyOf, columns) {
  const entries = Object.entries(columns);
  const align = (heading) => ({ class: heading.startsWith("#") && "number" });
  return h("div", { class: "scroll" }, h("table", null,
    h("thead", null, h("tr", null, entries.map(([heading]) => h("th", align(heading), heading.replace("#", ""))))),
    // Keyed, so that a click that began on one row's button cannot end on another's.
    h("tbody", null, rows.map((row) => h("tr", { "data-key": keyOf(row) },
      entries.map(([heading, cell]) => h("td", align(heading), cell(row)))))),
  ));
}

let toastTimer;

function toast(text) {
  const output = document.querySelector("#toast");
  output.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => output.replaceChildren(), 5000);
}

function confirmed(question, label, tone) {
  const dialog = document.querySelector("dialog");
  const answer = (value, text, style) => h("button", { class: style, onclick: () => dialog.close(value) }, text);
  dialog.replaceChildren(h("div", { class: "stack" }, question,
    h("div", { class: "actions" }, answer("no", "Go back"), answer("yes", label, `primary ${tone}`))));
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** A button that changes something. `ask` makes the question to confirm first, and `done` the news. */
export function action(label, path, query, { ask, done, tone = "" }) {
  async function onclick() {
    try {
      if (ask && !(await confirmed(await ask(), label, tone))) return;
      toast(done(await post(path, query)));
    } catch (error) {
      toast(sentence(error.message));
    }
    dispatchEvent(new Event("outbox:changed"));
  }
  return h("button", { class: tone, onclick }, label);
}
