import type { AttestGateEvent } from "./state";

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
  /** Whose key to use from the start. Left out, it is whoever the app last ran as; null or undefined is nobody. */
  user?: string | null | undefined;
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
  /** Told what the client does. */
  onEvent?: (event: AttestGateEvent) => void;
}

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
  body?: string | BufferSource | Blob;
  /** Ties the grant to the file with this `file:` URI or path. It is hashed as a stream, in native code. */
  file?: string;
  expiresInSeconds?: number;
  uses?: number;
}
