import { errorFrom } from "./errors";
import { type Outgoing, outgoingFrom, redirected, requestHash } from "./outgoing";
import type { Fields, Platform } from "./platform";

/** How an app talks to its gateway. The manual's page on the client libraries has the defaults. */
export interface AttestGateOptions {
  /** The gateway's public URL. */
  gateway: string;
  /** On Android, for standard Play Integrity requests. Without it they are classic. */
  cloudProjectNumber?: number | string;
  /** On iOS, the Keychain group that the app shares with its extensions. */
  accessGroup?: string;
  /** More origins behind the same gateway. Credentials go nowhere else. */
  otherOrigins?: string[];
  /** Whose key to use from the start. */
  user?: string;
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
  /** Resends after an outage or overload, over all requests. */
  retryBudget?: number;
  /** Gives the gateway's 502 and 504 to the app as plain responses. */
  returnsUpstreamErrors?: boolean;
  /** The policy's `max_signed_body`, in bytes. */
  maximumSignedBody?: number;
  /** For simulators and CI. A release build ignores it, but it stays readable in the bundle. */
  debugCredential?: string;
}

/** What `fetch` takes, and two more. */
export interface AttestGateRequestInit extends RequestInit {
  /** Brings fresh evidence from the start. Otherwise the request brings it when the gateway asks. */
  attested?: boolean;
  /** Whether the API may get it twice. By default that holds for idempotent methods. Set it for a GraphQL query. */
  safeToRepeat?: boolean;
}

const IDEMPOTENT = ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"];
const REFUSAL_HEADERS = ["x-attest-error", "x-attest-action", "x-attest-remedy", "x-request-id", "retry-after"];
const MAXIMUM_REDIRECTS = 20;

/** Signs requests with the native library's help. Keys, enrolment and recovery are that library's. */
export class AttestGate {
  private readonly origins: string[];
  private readonly maximumSignedBody: number;
  private readonly started: Promise<Fields>;
  /** The bridge outlives a reloaded script, so ids must not repeat. */
  private readonly idPrefix = Math.random().toString(36);
  private requests = 0;

  constructor(
    options: AttestGateOptions,
    private readonly platform: Platform,
  ) {
    const { tokenWaitMs, timeoutMs, maximumSignedBody, ...rest } = options;
    this.origins = [options.gateway, ...(options.otherOrigins ?? [])].map((url) => new URL(url).origin);
    this.maximumSignedBody = maximumSignedBody ?? 1 << 20;
    const settings = { ...rest, tokenWaitMillis: tokenWaitMs, timeoutMillis: timeoutMs };
    this.started = platform.callBridge("start", fieldsFrom(settings));
  }

  /** `fetch`, signed. It may be passed on by itself. Each redirect is signed afresh. */
  readonly fetch = async (input: RequestInfo | URL, given: AttestGateRequestInit = {}): Promise<Response> => {
    const init = { ...given, signal: given.signal ?? (input instanceof Request ? input.signal : undefined) };
    let request = await outgoingFrom(input, init, this.platform);
    let isCovered = true;
    for (let hops = 0; hops <= MAXIMUM_REDIRECTS; hops++) {
      // After a redirect to another origin nothing is signed, since that server chooses the URL.
      isCovered &&= this.origins.includes(request.origin);
      const response = await (isCovered ? this.sendSigned(request, init) : this.send(request, {}, init));
      const next = init.redirect === "manual" ? undefined : redirected(request, response);
      if (!next) return response;
      await response.body?.cancel();
      if (init.redirect === "error") throw new TypeError("The response is a redirect");
      request = next;
    }
    throw new TypeError("Too many redirects");
  };

  /** Switches to this user's own key. For sign-out pass nothing: the key is kept for the user's return. */
  async setUser(user?: string): Promise<void> {
    await this.call("setUser", { user });
  }

  /** Forgets the present user's key. The next request enrols a new one. */
  async reset(): Promise<void> {
    await this.call("reset");
  }

  /** While off, the device is not asked for anything, and requests go with `X-Attest-Unavailable: disabled`. */
  async setEnabled(enabled: boolean): Promise<void> {
    await this.call("setEnabled", { enabled });
  }

  /** Ends the back-off after a failure, as for a "Try again" button. */
  async retryNow(): Promise<void> {
    await this.call("retryNow");
  }

  /** Shows the Play dialog that an error's `remedy` names. If it gives true, send the request again. */
  async showRemedy(remedy: string): Promise<boolean> {
    return (await this.call("showRemedy", { remedy })).repaired === "true";
  }

  private async sendSigned(request: Outgoing, init: AttestGateRequestInit): Promise<Response> {
    const id = `${this.idPrefix}.${this.requests++}`;
    const isSigned = (request.body?.length ?? 0) <= this.maximumSignedBody;
    const description = {
      id,
      method: request.method,
      url: request.origin + request.target.replace(/\?.*/, ""),
      rh: isSigned ? await requestHash(request, this.platform) : undefined,
      attested: init.attested ?? false,
      safeToRepeat: init.safeToRepeat ?? IDEMPOTENT.includes(request.method),
      canBeResent: true,
    };
    try {
      let credentials = await unlessAborted(() => this.call("prepare", description), init.signal);
      for (;;) {
        const response = await this.send(request, credentials, init);
        if (!response.headers.has("x-attest-error")) return response;
        const refusal = Object.fromEntries(REFUSAL_HEADERS.map((name) => [name, response.headers.get(name)]));
        credentials = await unlessAborted(() => this.call("resolve", { id, ...refusal }), init.signal);
        if (credentials.deliver) return response;
        await response.body?.cancel();
      }
    } finally {
      // The response does not depend on this call, and the bridge drops unfinished requests by itself.
      this.call("finish", { id }).catch(() => undefined);
    }
  }

  private send(request: Outgoing, credentials: Fields, init: RequestInit): Promise<Response> {
    const headers = new Headers(request.headers);
    for (const [name, value] of Object.entries(credentials)) headers.set(name, value);
    return this.platform.fetch(request.origin + request.target, {
      method: request.method,
      headers,
      body: request.body,
      credentials: init.credentials,
      signal: init.signal,
      redirect: "manual",
    });
  }

  private async call(method: string, values: object = {}): Promise<Fields> {
    await this.started;
    const answer = await this.platform.callBridge(method, fieldsFrom(values));
    if (answer.error) throw errorFrom(answer);
    return answer;
  }
}

function fieldsFrom(values: object): Fields {
  const given = Object.entries(values).filter(([, value]) => value != null);
  return Object.fromEntries(given.map(([name, value]) => [name, Array.isArray(value) ? value.join("\n") : `${value}`]));
}

function unlessAborted<Value>(work: () => Promise<Value>, signal?: AbortSignal | null): Promise<Value> {
  return new Promise((resolve, reject) => {
    // React Native's signals have no reason.
    const onAbort = (): void => reject(signal?.reason ?? Object.assign(new Error("Aborted"), { name: "AbortError" }));
    if (signal?.aborted) return onAbort();
    signal?.addEventListener("abort", onAbort);
    work()
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", onAbort));
  });
}
