// Shows the page that the address names, and keeps it up to date while it is in view.

import { destinations, houses } from "./cluster.js";
import { h, patch } from "./dom.js";
import { flow, flows } from "./flows.js";
import { message, messages } from "./messages.js";
import { overview } from "./overview.js";
import { badge, card, empty, notice, sentence } from "./parts.js";
import { schedule, schedules } from "./schedules.js";
import { hasToken, keepToken, Refusal } from "./server.js";

const PAGES = new Map(Object.entries(
  { "": overview, messages, message, destinations, houses, schedules, schedule, flows, flow },
));
const [main, trouble, pulse] = ["main", "#trouble", "#pulse"].map((selector) => document.querySelector(selector));
let turn = 0;
let timer;
let lastTook = 0;

function signIn() {
  function onsubmit(event) {
    event.preventDefault();
    keepToken(event.target.elements.token.value);
    refresh();
  }
  return h("form", { class: "card stack sign-in", onsubmit },
    h("h1", null, "Sign in"),
    h("label", null, "Token", h("input", { name: "token", type: "password", required: "", autofocus: "" })),
    h("button", { class: "primary" }, "Sign in"),
    hasToken() && notice("bad", "That is not this dashboard's token."),
  );
}

function show(state, content, problem) {
  if (content) patch(main, h("main", null, h("div", { class: "stack", "data-key": location.hash }, content)));
  pulse.replaceChildren(badge(state));
  trouble.hidden = !problem;
  trouble.textContent = problem ? `${sentence(problem)}. Trying again.` : "";
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++turn, performance.now()];
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  const page = PAGES.get(name) ?? (() => card(null, null, empty("There is no such page", "Choose one above.")));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = [`#/${name}`, `#/${name}s`].includes(link.hash) ? "page" : null;
  }
  document.title = `${document.querySelector("nav [aria-current]")?.text ?? "Not found"} · Outbox`;
  try {
    const content = await page(Object.fromEntries(new URLSearchParams(search)));
    if (mine === turn) show("live", content);
  } catch (error) {
    if (!(error instanceof Refusal)) reportError(error);
    if (mine !== turn) return;
    if (error.status === 401) return show("locked", signIn());
    if (error.status >= 400 && error.status < 500) show("live", notice("warn", `${sentence(error.message)}.`));
    else show("offline", main.firstChild?.dataset.key !== location.hash && [], error.message);
  }
  // A page that is slow twice running is read less often.
  const took = performance.now() - began;
  const rest = Math.min(Math.max(1000, 10 * Math.min(took, lastTook)), 30_000);
  lastTook = took;
  if (mine === turn && !document.hidden) timer = setTimeout(refresh, rest);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("outbox.theme", theme);
}

document.querySelector("#theme").onclick = () => {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme(document.documentElement.dataset.theme ? "" : preferred === "dark" ? "light" : "dark");
};
setTheme(localStorage.getItem("outbox.theme") ?? "");
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  refresh();
});
addEventListener("outbox:changed", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
