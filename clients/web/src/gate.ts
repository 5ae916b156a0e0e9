import { AttestGateError, refusalIn } from "./errors.js";
import { Failure } from "./failure.js";
import { type AttestGateOptions, type AttestGateState, report, settingsFrom } from "./options.js";
import { canSendStreams, type Outgoing, outgoingFrom } from "./outgoing.js";
import { browserPlatform, type Platform } from "./platform.js";
import { type Client, RequestAttempts } from "./sending.js";
import { Sessions } from "./sessions.js";
import { digest, targetOf } from "./signer.js";
import { RetryBudget } from "./timing.js";

/** What `fetch` takes, and two more. */
export interface AttestGateRequestInit extends RequestInit {
  /** Brings fresh evidence from the start. Otherwise the request brings it when the gateway asks. */
  attested?: boolean;
  /** Whether the API may get it twice. By default that holds for idempotent methods. Set it for a GraphQL query. */
  safeToRepeat?: boolean;
}

/** The request that a grant is for. */
export interface GrantOptions {
  method: string;
  /** Ties the grant to these bytes. */
  body?: Blob;
  expiresInSeconds?: number;
  uses?: number;
}

function rethrowCause(error: unknown): never {
  throw error instanceof Failure ? error.error : error;
}

/** Keeps this browser enrolled and its token fresh. Make one for each gateway, and keep it. */
export class AttestGate {
  private readonly client: Client;
  private readonly origins: string[];

  /** Nothing happens until `start` or the first request. */
  constructor(options: AttestGateOptions, platform: Platform = browserPlatform(options)) {
    const settings = settingsFrom(options);
    const sessions = new Sessions(settings, platform);
    this.client = { settings, platform, sessions, budget: new RetryBudget(settings.retryBudget) };
    this.origins = [settings.gateway, ...settings.otherOrigins].map((url) => new URL(url).origin);
    platform.onWake(() => sessions.retryNow());
  }

  /** `fetch`, signed. It may be passed on by itself. Requests to other origins go as they are. */
  readonly fetch = async (input: RequestInfo | URL, init?: AttestGateRequestInit): Promise<Response> => {
    const request = new Request(input, init);
    if (!this.covers(request.url)) return this.client.platform.fetch(request);
    if (init?.body instanceof ReadableStream && !canSendStreams(request.url)) {
      throw new AttestGateError("stream_unsupported");
    }
    const outgoing = await outgoingFrom(request, init?.body);
    return this.send({ ...outgoing, isAttested: init?.attested, isSafeToRepeat: init?.safeToRepeat }).catch(
      rethrowCause,
    );
  };

  /** What the client is doing now. */
  get state(): AttestGateState {
    return this.client.sessions.state;
  }

  /** The token's tier, while the state is `ready`. */
  get tier(): string | undefined {
    return this.client.sessions.tier;
  }

  /** The present user's install, as `attestgate installs show` takes it. It needs no network. Null before enrolment. */
  installId(): Promise<string | null> {
    return this.client.sessions.installId();
  }

  /** Gets a token in the background, so that the first request need not wait. */
  start(): void {
    this.client.sessions.start();
  }

  /** Switches to this user's own key. For sign-out pass nothing: the key is kept for the user's return. */
  setUser(user?: string): void {
    this.client.sessions.setUser(user);
  }

  /** Forgets the present user's key. The next request enrols a new one. */
  reset(): Promise<void> {
    return this.client.sessions.reset().catch(rethrowCause);
  }

  /** While off, no widget is loaded, and requests go with `X-Attest-Unavailable: disabled`. */
  setEnabled(isEnabled: boolean): void {
    this.client.sessions.setEnabled(isEnabled);
  }

  /** Ends the back-off after a failure, as for a "Try again" button. The gateway's `Retry-After` still holds. */
  retryNow(): void {
    this.client.sessions.retryNow();
  }

  /** The headers for one request that something else sends. With `reusable` they suit any `token` route. */
  async headers(
    input: string | URL,
    init?: AttestGateRequestInit & { reusable?: boolean },
  ): Promise<Record<string, string>> {
    const request = new Request(input, init);
    if (!this.covers(request.url)) return {};
    // Whatever sends a form chooses its boundary, so its bytes cannot be signed.
    const known = init?.body instanceof FormData ? { request } : await outgoingFrom(request, init?.body);
    const outgoing = { ...known, isAttested: init?.attested, isReusable: init?.reusable, maySeal: false };
    return new RequestAttempts(this.client, outgoing).prepare().catch(rethrowCause);
  }

  /** The headers for a request that is sent later, as by Background Fetch. Its route needs `grants`. */
  async grant(input: string | URL, options: GrantOptions): Promise<Record<string, string>> {
    const { url } = new Request(input);
    if (!this.covers(url)) return {};
    const body = JSON.stringify({
      method: options.method.toUpperCase(),
      target: targetOf(url),
      body_sha256: options.body && (await digest(await options.body.arrayBuffer())),
      expires_in: options.expiresInSeconds,
      uses: options.uses,
    });
    const endpoint = new URL("/attest/v1/grant", url);
    const request = new Request(endpoint, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    try {
      const response = await this.send({ ...(await outgoingFrom(request)), isSafeToRepeat: true, maySeal: false });
      if (!response.ok) throw new TypeError(`${endpoint} answered ${response.status}, and not as a gateway does`);
      return { "X-Attest-Grant": (await response.json()).grant };
    } catch (error) {
      if (!(error instanceof Failure) || this.client.settings.requiresToken) rethrowCause(error);
      return { "X-Attest-Unavailable": error.reason };
    }
  }

  private covers(url: string): boolean {
    const { protocol, origin } = new URL(url);
    // A blob's URL has the origin of the page that made it.
    return protocol !== "blob:" && this.origins.includes(origin);
  }

  private async send(outgoing: Outgoing): Promise<Response> {
    const { platform, settings } = this.client;
    const { request, body } = outgoing;
    const attempts = new RequestAttempts(this.client, outgoing);
    for (;;) {
      const headers = new Headers(request.headers);
      for (const [name, value] of Object.entries(await attempts.prepare())) headers.set(name, value);
      const signed = new Request(request, {
        headers,
        body: request.method === "GET" || request.method === "HEAD" ? undefined : body,
        // The browser would take the credentials along to wherever a redirect points.
        redirect: request.redirect === "error" ? "error" : "manual",
        referrer: request.referrer,
        referrerPolicy: request.referrerPolicy,
      });
      const response = await platform.fetch(signed);
      if (response.type === "opaqueredirect" && request.redirect === "follow") throw new AttestGateError("redirected");
      const refusal = refusalIn(response.headers);
      if (!refusal) return response;
      report(settings, "request_refused", refusal.code);
      if (settings.returnsUpstreamErrors && refusal.code.startsWith("upstream_")) return response;
      await response.body?.cancel();
      await attempts.resolve(refusal);
    }
  }
}
