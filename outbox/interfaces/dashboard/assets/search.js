// A search form. Its values live in the address, so a search can be shared.

import { h } from "./dom.js";
import { link } from "./parts.js";

export const field = (query, name, label, placeholder) =>
  h("label", null, label, h("input", { name, placeholder, value: query[name], autocomplete: "off", spellcheck: "false" }));

export function choice(query, name, label, options) {
  const chosen = query[name] ?? "";
  const all = Object.hasOwn(options, chosen) ? options : { ...options, [chosen]: chosen };
  return h("label", null, label, h("select", { name, onchange: (event) => event.target.form.requestSubmit() },
    Object.entries(all).map(([value, text]) => h("option", { value, selected: value === chosen }, text))));
}

export function filters(page, ...fields) {
  function onsubmit(event) {
    event.preventDefault();
    location.hash = link(page, [...new FormData(event.target)].filter(([, value]) => value));
  }
  return h("form", { class: "filters", role: "search", onsubmit }, fields, h("button", { class: "primary" }, "Search"));
}
