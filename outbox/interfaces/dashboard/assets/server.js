// Requests to the dashboard's own server, and the token that they carry.

const TOKEN = `outbox.token ${location.pathname}`;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim().replace(/[^!-~]/g, "?"));

async function request(method, path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    method,
    headers: hasToken() ? { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.timeout(60_000),
  }).catch(() => {
    throw new Refusal(0, "the dashboard's server does not answer");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, error ?? `the server answered ${response.status}`);
}

export const get = (path, query) => request("GET", path, query);
export const post = (path, query) => request("POST", path, query);
