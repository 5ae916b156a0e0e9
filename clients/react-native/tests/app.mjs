// Sends the requests that Tests/Interop/clients/test_bridges.py lists, and prints what came of each.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import Module, { createRequire } from "node:module";

const { bridge, gateway, requests } = JSON.parse(readFileSync(0, "utf8"));

async function callBridge(method, fields) {
  const response = await fetch(`${bridge}/${method}`, { method: "POST", body: new URLSearchParams(fields) });
  return Object.fromEntries(new URLSearchParams(await response.text()));
}

const standIns = {
  expo: { requireNativeModule: () => ({ callBridge }) },
  "expo/fetch": { fetch },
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
const { startAttestGate, AttestGateError } = require("../dist/index.js");

/** Holds any value, as React Native's does. */
class NativeForm extends FormData {
  constructor(entries) {
    super();
    this.entries = () => entries;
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

const gate = startAttestGate({ gateway, tokenWaitMs: 20_000, maximumSignedBody: 100_000 });

async function outcome({ url, method, body, file, attested }) {
  try {
    const init = { method, headers: { Authorization: "Bearer user" }, body: BODIES[body]?.(file), attested };
    const response = await gate.fetch(url, init);
    await response.text();
    return String(response.status);
  } catch (error) {
    if (!(error instanceof AttestGateError)) throw error;
    return `${error.name.replace(/Error$/, "")} ${error.code}`;
  }
}

const outcomes = [];
for (const request of requests) outcomes.push(await outcome(request));
console.log(JSON.stringify({ outcomes, entitlements: require("../app.plugin.js")({}).modResults }));
