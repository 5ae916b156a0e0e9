import type { AttestGateOptions } from "./options.js";
import { BrowserStorage } from "./storage.js";
import { widgetToken } from "./widget.js";

/** Values that outlive the page, shared by its tabs. */
export interface Storage {
  read(name: string): Promise<unknown>;
  /** Stores what `change` makes of the value, in one step, and gives it. `undefined` deletes. */
  update<Value>(name: string, change: (stored: unknown) => Value): Promise<Value>;
}

/** All that the client needs of a browser. Tests replace it. */
export interface Platform {
  /** The page's origin. */
  origin(): string | undefined;
  /** False on a server, and on a page that is not a secure context. */
  isSupported(): boolean;
  isOffline(): boolean;
  fetch(request: Request): Promise<Response>;
  storage: Storage;
  /** Runs `work`, if possible while no other tab runs any of that name. */
  exclusively<Value>(name: string, work: () => Promise<Value>): Promise<Value>;
  generateKey(): Promise<CryptoKeyPair>;
  sign(key: CryptoKey, data: BufferSource): Promise<ArrayBuffer>;
  /** A Turnstile token that carries `cData`. */
  evidence(cData: string, signal: AbortSignal): Promise<string>;
  /** Milliseconds on the user's clock, which counts sleep and outlasts the page. */
  now(): number;
  /** Milliseconds on a clock that the user cannot set. */
  elapsed(): number;
  sleep(milliseconds: number): Promise<void>;
  /** Calls `listener` when the network is back or the tab is shown. */
  onWake(listener: () => void): void;
}

/** A frozen tab may hold a lock for ever. The lock only saves work, so others then go on without it. */
const LOCK_WAIT_MS = 10_000;

async function exclusively<Value>(name: string, work: () => Promise<Value>): Promise<Value> {
  let isGranted = false;
  try {
    return await navigator.locks.request(`attestgate ${name}`, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, () => {
      isGranted = true;
      return work();
    });
  } catch (error) {
    if (isGranted) throw error;
    return work();
  }
}

/** It touches nothing until it is used, so a page that is rendered on a server may make a client too. */
export function browserPlatform(options: AttestGateOptions): Platform {
  // Taken now, so that the page may replace the global with the client's own.
  const send = globalThis.fetch.bind(globalThis);
  return {
    origin: () => globalThis.location?.origin,
    isSupported: () => globalThis.isSecureContext === true,
    isOffline: () => globalThis.navigator?.onLine === false,
    fetch: send,
    storage: new BrowserStorage(),
    exclusively,
    generateKey: () => crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, false, ["sign"]),
    sign: (key, data) => crypto.subtle.sign({ name: "ECDSA", hash: "SHA-256" }, key, data),
    evidence: (cData, signal) => widgetToken(options, cData, signal),
    now: () => Date.now(),
    elapsed: () => performance.now(),
    sleep: (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds)),
    onWake(listener) {
      globalThis.addEventListener?.("online", listener);
      globalThis.document?.addEventListener("visibilitychange", () => document.hidden || listener());
    },
  };
}
