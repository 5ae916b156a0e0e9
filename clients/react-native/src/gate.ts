import { encodeBody } from "./body";
import { Bridge } from "./bridge";
import type { AttestGateOptions, AttestGateRequestInit, GrantOptions } from "./options";
import { type Outgoing, optionsFrom, outgoingFrom, redirected, requestHash, sha256Base64 } from "./outgoing";
import type { Fields, Platform } from "./platform";
import { type AttestGateState, reportEvents, StateListeners, stateFrom } from "./state";

const IDEMPOTENT = ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"];
const REFUSAL_HEADERS = ["x-attest-error", "x-attest-action", "x-attest-remedy", "x-request-id", "retry-after"];
const MAXIMUM_REDIRECTS = 20;

/** Signs requests with the native library's help. Keys, enrolment and recovery are that library's. */
export class AttestGate {
  private readonly origins: string[];
  private readonly maximumSignedBody: number;
  private readonly bridge: Bridge;
  private readonly stateListeners: StateListeners;
  /** The bridge outlives a reloaded script, so ids must not repeat. */
  private readonly idPrefix = Math.random().toString(36);
  private requests = 0;

  constructor(
    options: AttestGateOptions,
    private readonly platform: Platform,
  ) {
    const { tokenWaitMs, timeoutMs, maximumSignedBody, onEvent, ...rest } = options;
    this.origins = [options.gateway, ...(options.otherOrigins ?? [])].map((url) => new URL(url).origin);
    this.maximumSignedBody = maximumSignedBody ?? 1 << 20;
    const user = "user" in options ? (options.user ?? "") : undefined;
    this.bridge = new Bridge({ ...rest, user, tokenWaitMillis: tokenWaitMs, timeoutMillis: timeoutMs }, platform);
    this.stateListeners = new StateListeners(this.bridge);
    if (onEvent) void reportEvents(this.bridge, onEvent);
  }

  /** `fetch`, signed. It may be passed on by itself. Each redirect is signed afresh. */
  readonly fetch = async (input: RequestInfo | URL, given: AttestGateRequestInit = {}): Promise<Response> => {
    const init = optionsFrom(input, given);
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

  /**
   * The headers for one request that something else sends, such as an image, a web view or a WebSocket. With `reusable`
   * they are the token alone, which `token` routes take until it expires.
   */
  async headers(input: string | URL, init: AttestGateRequestInit & { reusable?: boolean } = {}): Promise<Fields> {
    const given = String(input).replace(/^ws/i, "http");
    if (!this.covers(given)) return {};
    // Whatever sends a form chooses its boundary, and a stream can be read only once.
    const isUnsigned = init.body instanceof FormData || "getReader" in Object(init.body);
    const request = await outgoingFrom(given, isUnsigned ? { ...init, body: null } : init, this.platform);
    // The system's stack will send it, so the system says how the URL is escaped.
    const { url } = await this.bridge.call("locate", { url: given });
    if (url) request.target = url.replace(/^[^/]*\/\/[^/?#]*\/?/, "/").replace(/#.*/, "");
    const description = { ...(await this.describe(request, init, isUnsigned)), reusable: init.reusable };
    return unlessAborted(() => this.bridge.call("headers", description), init.signal);
  }

  /** The headers for a request that the system sends later, as in a background transfer. Its route needs `grants`. */
  async grant(input: string | URL, options: GrantOptions): Promise<Fields> {
    if (!this.covers(String(input))) return {};
    const { body, file } = options;
    const encoded = body == null ? undefined : await encodeBody(body, this.platform);
    return this.bridge.call("grant", {
      method: options.method.toUpperCase(),
      url: input,
      bodySha256: encoded && (await sha256Base64(encoded.bytes, this.platform)),
      file: file?.startsWith("file:") ? decodeURIComponent(file.replace(/^file:(\/\/[^/]*)?/, "")) : file,
      lifetimeSeconds: options.expiresInSeconds,
      uses: options.uses,
    });
  }

  /** What the client is doing now. */
  async state(): Promise<AttestGateState> {
    return stateFrom(await this.bridge.ask("state"));
  }

  /** Calls `listener` with the present state, and then with each change. Call the result to stop. */
  addStateListener(listener: (state: AttestGateState) => void): () => void {
    return this.stateListeners.add(listener);
  }

  /** The present user's install, as `attestgate installs show` takes it. It needs no network. Null before enrolment. */
  async installId(): Promise<string | null> {
    return (await this.bridge.call("installId")).id ?? null;
  }

  /** Switches to this user's own key. For sign-out pass nothing: the key is kept for the user's return. */
  async setUser(user?: string): Promise<void> {
    await this.bridge.call("setUser", { user });
  }

  /** Forgets the present user's key. The next request enrols a new one. */
  async reset(): Promise<void> {
    await this.bridge.call("reset");
  }

  /** While off, the device is not asked for anything, and requests go with `X-Attest-Unavailable: disabled`. */
  async setEnabled(enabled: boolean): Promise<void> {
    await this.bridge.call("setEnabled", { enabled });
  }

  /** Ends the back-off after a failure, as for a "Try again" button. */
  async retryNow(): Promise<void> {
    await this.bridge.call("retryNow");
  }

  /** Shows the Play dialog that an error's `remedy` names. If it gives true, send the request again. */
  async showRemedy(remedy: string): Promise<boolean> {
    return (await this.bridge.call("showRemedy", { remedy })).repaired === "true";
  }

  private covers(url: string): boolean {
    return /^https?:/i.test(url) && this.origins.includes(new URL(url).origin);
  }

  private async describe(request: Outgoing, init: AttestGateRequestInit, isUnsigned = false): Promise<object> {
    const isSigned = !isUnsigned && (request.body?.length ?? 0) <= this.maximumSignedBody;
    return {
      method: request.method,
      url: request.origin + request.target.replace(/\?.*/, ""),
      rh: isSigned ? await requestHash(request, this.platform) : undefined,
      attested: init.attested ?? false,
      safeToRepeat: init.safeToRepeat ?? IDEMPOTENT.includes(request.method),
    };
  }

  private async sendSigned(request: Outgoing, init: AttestGateRequestInit): Promise<Response> {
    const id = `${this.idPrefix}.${this.requests++}`;
    const description = { id, ...(await this.describe(request, init)), canBeResent: true };
    try {
      let credentials = await unlessAborted(() => this.bridge.call("prepare", description), init.signal);
      for (;;) {
        const response = await this.send(request, credentials, init);
        if (!response.headers.has("x-attest-error")) return response;
        const refusal = Object.fromEntries(REFUSAL_HEADERS.map((name) => [name, response.headers.get(name)]));
        credentials = await unlessAborted(() => this.bridge.call("resolve", { id, ...refusal }), init.signal);
        if (credentials.deliver) return response;
        await response.body?.cancel();
      }
    } finally {
      // The response does not depend on this call, and the bridge drops unfinished requests by itself.
      this.bridge.call("finish", { id }).catch(() => undefined);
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
