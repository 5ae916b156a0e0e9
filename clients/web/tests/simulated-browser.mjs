import { setTimeout as delay } from "node:timers/promises";
import { UnavailableError } from "../dist/index.js";

/** The client's `Platform`, with faults on request. Its widget is the mock vendors' Turnstile. */
export class SimulatedBrowser {
  kind = "usual";
  skippedMs = 0;
  clockErrorMs = 0;
  faults = new Map();
  values = new Map();
  keys = new Set();
  calls = [];
  events = [];

  constructor(vendors) {
    this.vendors = vendors;
  }

  /** Notes a call, and gives the fault that it meets unless that has been thrown or waited out. */
  async enter(call) {
    this.calls.push(call);
    const fault = this.faults.get(call);
    if (!fault || fault.times-- <= 0) return undefined;
    if (fault.error === "crash") throw new Error("simulated");
    if (fault.error === "outage") throw new UnavailableError("turnstile_300010");
    if (fault.error === "offline") throw new TypeError("offline");
    if (fault.error !== "stall") return fault.error;
    while (this.faults.get(call) === fault) await delay(10);
    return undefined;
  }

  storage = {
    read: async (name) => {
      await this.enter("read");
      return this.values.get(name);
    },
    update: async (name, change) => {
      await this.enter("write");
      this.values.set(name, change(this.values.get(name)));
      return this.values.get(name);
    },
  };

  origin = () => "https://shop.example.com";
  isSupported = () => this.kind !== "unsupported";
  isOffline = () => [...this.faults.values()].some((fault) => fault.error === "offline");
  exclusively = (_, work) => work();
  now = () => Date.now() + this.skippedMs + this.clockErrorMs;
  elapsed = () => performance.now() + this.skippedMs;
  onWake() {}

  async sleep(milliseconds) {
    this.skippedMs += milliseconds;
    await delay(1);
  }

  async fetch(request) {
    const { pathname } = new URL(request.url);
    if (pathname.startsWith("/attest/")) this.events.push(`proof:${pathname}:${request.headers.get("x-attest-dpop")}`);
    const fault = await this.enter(pathname);
    if (fault && fault !== "lost") return new Response("<html>", { status: Number(fault) });
    request.headers.set("Origin", this.origin());
    request.headers.set("X-App-Client", "own");
    // A kept connection would die with a gateway that a scenario restarts, and Node, unlike a browser, does not retry.
    request.headers.set("Connection", "close");
    const response = await fetch(request);
    if (fault) throw new TypeError("the reply was lost");
    return response;
  }

  async generateKey() {
    await this.enter("key");
    const pair = await crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, false, ["sign"]);
    this.keys.add(pair.privateKey);
    return pair;
  }

  async sign(key, data) {
    await this.enter("sign");
    if (!this.keys.has(key)) throw new DOMException("the key is gone", "InvalidAccessError");
    return crypto.subtle.sign({ name: "ECDSA", hash: "SHA-256" }, key, data);
  }

  async evidence(cdata) {
    await this.enter("evidence");
    const hostname = this.kind === "weak" ? "beta.example.com" : "shop.example.com";
    return (await fetch(`${this.vendors}/turnstile/token?${new URLSearchParams({ hostname, cdata })}`)).text();
  }
}
