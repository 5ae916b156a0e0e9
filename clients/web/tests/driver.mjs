// Runs the web client for the shared scenarios, as clients/driver.md describes.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { AttestGate, RefusedError, UnavailableError } from "../dist/index.js";
import { SimulatedBrowser } from "./simulated-browser.mjs";

const SETTINGS = {
  user: (value) => ({ user: value }),
  version: (value) => ({ appVersion: value }),
  enabled: (value) => ({ enabled: value === "1" }),
  requires_token: (value) => ({ requiresToken: value === "1" }),
  token_wait: (value) => ({ tokenWaitMs: value * 1000 }),
  timeout: (value) => ({ timeoutMs: value * 1000 }),
  never_wait: (value) => ({ pathsThatNeverWait: [value] }),
  retry_budget: (value) => ({ retryBudget: Number(value) }),
  plain_errors: (value) => ({ returnsUpstreamErrors: value === "1" }),
  signed_body: (value) => ({ maximumSignedBody: Number(value) }),
  debug_credential: (value) => ({ debugCredential: value }),
};

let browser;
const apps = [];
const sendings = [];

function launch(command) {
  const { events } = browser;
  const options = {
    gateway: command.gateway,
    siteKey: "simulated",
    onEvent: (event) => events.push(`${event.kind}:${event.detail ?? ""}`),
  };
  for (const [name, value] of Object.entries(command)) Object.assign(options, SETTINGS[name]?.(value));
  return new AttestGate(options, browser);
}

function nameOf(error) {
  if (error instanceof RefusedError) {
    return { StepUpRequiredError: "step_up", UpgradeRequiredError: "upgrade" }[error.name] ?? `refused ${error.code}`;
  }
  if (error instanceof UnavailableError) {
    return { keystore: "device", storage: "device", timeout: "timeout" }[error.code] ?? `unavailable ${error.code}`;
  }
  if (error.name === "AbortError") return "cancelled";
  if (error instanceof TypeError) return error.message === "offline" ? "offline" : "network";
  return `unexpected ${error}`;
}

async function send(gate, command, signal) {
  const file = command.file && new Blob([readFileSync(command.file)]);
  const init = {
    method: command.method,
    headers: { Authorization: "Bearer user" },
    body: command.body === "stream" ? file.stream() : command.body === "bytes" ? await file.bytes() : file,
    duplex: "half",
    attested: command.attested === "1",
    safeToRepeat: command.safe === "1" || undefined,
    signal,
  };
  if (command.via === "grant") return gate.grant(command.url, { method: command.method, body: file });
  // The web client has no core apart from `fetch`.
  if (command.via && command.via !== "core")
    return gate.headers(command.url, { ...init, reusable: command.via === "token" });
  const response = await gate.fetch(command.url, init);
  return { status: response.status, body: await response.text() };
}

const COMMANDS = {
  phone() {
    for (const earlier of apps) earlier.setEnabled(false);
    browser?.faults.clear();
    browser = new SimulatedBrowser(process.argv[3]);
  },
  device(command) {
    browser.kind = command.kind;
  },
  clock(command) {
    browser.skippedMs += command.elapsed * 1000;
    browser.clockErrorMs += command.date * 1000;
  },
  send(command, gate) {
    const stop = new AbortController();
    const outcome = send(gate, command, stop.signal).catch((error) => ({ error: nameOf(error), detail: error }));
    return { id: sendings.push({ stop, outcome }) - 1 };
  },
  fail: (command) => void browser.faults.set(command.call, { error: command.error, times: Number(command.times) }),
  heal: () => browser.faults.clear(),
  lose: () => browser.keys.clear(),
  log: () => ({ calls: browser.calls.join(" "), events: browser.events.join(" ") }),
  stored: () => Object.fromEntries([...browser.values].map(([name, value]) => [name, JSON.stringify(value) ?? ""])),
  store: (command) => void browser.values.set(command.name, command.value),
  launch: (command) => ({ app: apps.push(launch(command)) - 1 }),
  cancel: (command) => sendings[command.id].stop.abort(),
  result: (command) => sendings[command.id].outcome,
  start: (_, gate) => gate.start(),
  reset: (_, gate) => gate.reset(),
  user: (command, gate) => gate.setUser(command.user),
  enable: (command, gate) => gate.setEnabled(command.on === "1"),
  retry_now: (_, gate) => gate.retryNow(),
  state: (_, gate) => ({ state: gate.state, ...(gate.tier && { tier: gate.tier }) }),
  install_id: async (_, gate) => ({ install: (await gate.installId()) ?? "" }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const command = Object.fromEntries(new URLSearchParams(line));
  console.log(String(new URLSearchParams(await COMMANDS[command.do](command, apps[command.app]))));
}
process.exit(0);
