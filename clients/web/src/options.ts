/** What the client is doing. */
export type AttestGateState = "idle" | "working" | "ready" | "failed";

/** One thing that the client did, for the page's metrics. It holds no secret. */
export interface AttestGateEvent {
  kind: "token_obtained" | "token_failed" | "request_signed" | "request_unsigned" | "request_refused";
  /** The tier, the reason or the refusal's code. */
  detail?: string;
  durationMs: number;
}

/** How a page talks to its gateway. */
export interface AttestGateOptions {
  /** The gateway's public URL. */
  gateway: string;
  /** The Turnstile widget's site key. */
  siteKey: string;
  /** Where the widget appears if it needs a click. By default it floats in a corner. */
  widgetContainer?: HTMLElement;
  /** Replaces Cloudflare's script, for tests. */
  widgetScript?: string;
  /** More origins behind the same gateway. Credentials go nowhere else. */
  otherOrigins?: string[];
  /** Whose key to use from the start. */
  user?: string;
  /** The build number, which the gateway compares with `min_version`. */
  appVersion?: string;
  /** False starts the client switched off. */
  enabled?: boolean;
  /** Fails a request that cannot be signed. Otherwise it goes with `X-Attest-Unavailable`. */
  requiresToken?: boolean;
  /** How long a request waits for a token or evidence before it goes without. */
  tokenWaitMs?: number;
  /** How long a request may wait in all, once it is known to need them. */
  timeoutMs?: number;
  /** Path prefixes that go at once, signed only if a token is at hand. */
  pathsThatNeverWait?: string[];
  /** Resends after an outage or overload, over all requests. One is regained every ten seconds. */
  retryBudget?: number;
  /** Gives the gateway's 502 and 504 to the page as plain responses. */
  returnsUpstreamErrors?: boolean;
  /** The policy's `max_signed_body`, in bytes. */
  maximumSignedBody?: number;
  /** The policy's `reattest_after`. */
  reattestAfterMs?: number;
  /** Stands in for the widget in end-to-end tests. Whoever can load the page can read it. */
  debugCredential?: string;
  /** Told what the client does. */
  onEvent?: (event: AttestGateEvent) => void;
}

const defaults = {
  otherOrigins: [] as string[],
  enabled: true,
  requiresToken: false,
  tokenWaitMs: 3000,
  timeoutMs: 30_000,
  pathsThatNeverWait: [] as string[],
  retryBudget: 10,
  returnsUpstreamErrors: false,
  maximumSignedBody: 1 << 20,
  reattestAfterMs: 3_600_000,
};

/** The options, with every default filled in. */
export type Settings = AttestGateOptions & typeof defaults;

/** An option that is `undefined` counts as left out. */
export function settingsFrom(options: AttestGateOptions): Settings {
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  const gateway = new URL(options.gateway).href.replace(/\/$/, "");
  return { ...defaults, ...given, gateway, siteKey: options.siteKey };
}

/** Tells the page's listener, whose faults must not reach a request. */
export function report(settings: Settings, kind: AttestGateEvent["kind"], detail?: string, durationMs = 0): void {
  queueMicrotask(() => settings.onEvent?.({ kind, detail, durationMs }));
}
