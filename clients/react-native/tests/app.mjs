// Takes the steps that Tests/Interop/clients/test_bridges.py lists, and prints what came of each.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import Module, { createRequire } from "node:module";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const { bridge, gateway, steps } = JSON.parse(readFileSync(0, "utf8"));

const finishing = [];

async function callBridge(method, fields) {
  const calling = fetch(`${bridge}/${method}`, { method: "POST", body: new URLSearchParams(fields) });
  if (method === "finish") finishing.push(calling);
  return Object.fromEntries(new URLSearchParams(await (await calling).text()));
}

const standIns = {
  expo: { requireNativeModule: () => ({ callBridge }) },
  "expo/fetch": {
    fetch: (url, init) => fetch(url, { ...init, headers: [...init.headers, ["x-cookies", init.credentials]] }),
  },
  "expo/config-plugins": { withEntitlementsPlist: (_, change) => change({ modResults: {} }) },
  "expo-crypto": {
    CryptoDigestAlgorithm: { SHA256: "sha256" },
    digest: async (algorithm, bytes) => new Uint8Array(createHash(algorithm).update(bytes).digest()).buffer,
  },
  "expo-file-system": {
    File: class {
      constructor(uri) {
        this.bytes = async () => readFileSync(uri);
      }
    },
  },
};
const load = Module._load;
Module._load = (name, ...rest) => standIns[name] ?? load(name, ...rest);
const require = createRequire(import.meta.url);
// React Native's own classes, from Debian's node-whatwg-fetch.
const { Headers, Request } = require("/usr/share/nodejs/whatwg-fetch");
Object.assign(globalThis, { Headers, Request });
const { startAttestGate, AttestGateError } = require("../dist/index.js");

/** Holds any value, as React Native's does. */
class NativeForm extends FormData {
  constructor(entries) {
    super();
    this.forEach = (visit) => {
      for (const [name, value] of entries) visit(value, name);
    };
  }
}

const BODIES = {
  text: (file) => readFileSync(file, "utf8"),
  // A view into a larger buffer.
  bytes: (file) => new Uint8Array([1, ...readFileSync(file), 2]).subarray(1, -1),
  stream: (file) => new Blob([readFileSync(file)]).stream(),
  form: (file) =>
    new NativeForm([
      ["note", "zażółć"],
      ["first", new File([readFileSync(file)], "a.bin")],
      ["second", { uri: file, name: 'b".bin', type: "image/png" }],
    ]),
};

const events = [];
const states = [];
const onEvent = ({ kind, detail }) => events.push(`${kind} ${detail ?? ""}`.trim());
const gate = startAttestGate({ gateway, tokenWaitMs: 20_000, maximumSignedBody: 100_000, onEvent });
const describe = (state) => `${state.name} ${state.tier ?? state.error?.code ?? ""}`.trim();

async function statusOf(sending) {
  const response = await sending;
  await response.text();
  return String(response.status);
}

/** What the step saw, once that includes `until`. */
async function heard(list, until) {
  for (let tries = 0; tries < 2000 && !list.includes(until); tries++) await delay(5);
  return [...list];
}

const STEPS = {
  fetch: ({ url }, init) => statusOf(gate.fetch(url, init)),
  request: ({ url }, init) => statusOf(gate.fetch(new Request(url, { ...init, credentials: "omit" }))),
  headers: ({ url, reusable }, init) => gate.headers(url, { ...init, reusable }),
  grant: ({ url, method, path, lifetime, uses }, { body }) =>
    gate.grant(url, { method, body, file: path && pathToFileURL(path).href, expiresInSeconds: lifetime, uses }),
  install_id: () => gate.installId(),
  state: async () => describe(await gate.state()),
  listen: () => gate.addStateListener((state) => states.push(describe(state))) && null,
  states: ({ until }) => heard(states, until),
  events: ({ until }) => heard(events, until),
  user: ({ user }) => gate.setUser(user),
  reset: () => gate.reset(),
  plugin: () => require("../app.plugin.js")({}).modResults,
};

async function outcome(step) {
  const { method, body, file, attested } = step;
  try {
    const init = { method, headers: { Authorization: "Bearer user" }, body: BODIES[body]?.(file), attested };
    return await STEPS[step.do](step, init);
  } catch (error) {
    if (!(error instanceof AttestGateError)) throw error;
    return `${error.name.replace(/Error$/, "")} ${error.code}`;
  }
}

const outcomes = [];
for (const step of steps) outcomes.push(await outcome(step));
// The calls that wait for events never end.
await Promise.all(finishing);
process.stdout.write(JSON.stringify(outcomes), () => process.exit());
