import { RefusedError, UnavailableError } from "./errors.js";

/** Why there is no token or evidence: what the gateway is told, what the page is thrown, and when to try again. */
export class Failure {
  constructor(
    /** The value of `X-Attest-Unavailable`. */
    readonly reason: string,
    readonly error: unknown,
    readonly retryAfterMs: number = 0,
  ) {}

  static unavailable(reason: string, cause?: unknown, retryAfterMs?: number): Failure {
    return new Failure(reason, new UnavailableError(reason, { cause }), retryAfterMs);
  }

  static of(error: unknown): Failure {
    if (error instanceof Failure) return error;
    if (error instanceof UnavailableError) return new Failure(error.code, error);
    if (!(error instanceof RefusedError)) return new Failure("network", error);
    if (error.action === "pause") return Failure.unavailable("paused", error, error.retryAfterMs ?? 60_000);
    // The code is sent back in a header, so it must be short and printable.
    return new Failure(/^[!-~]{1,64}$/.test(error.code) ? error.code : "refused", error, error.retryAfterMs);
  }

  /** Another try soon may succeed. */
  get isTransient(): boolean {
    if (this.error instanceof RefusedError) return this.error.action.startsWith("retry");
    // Turnstile's codes from 110000 to 110599 say that the widget is set up wrongly.
    return this.reason === "network" || /^turnstile_(?!110[0-5])/.test(this.reason);
  }

  /** The browser or the site was rejected, so a retry will not help soon. */
  get isPersistent(): boolean {
    return this.error instanceof RefusedError && this.error.action === "stop";
  }

  /** The browser can no longer sign with a key that it stored. */
  get isDeadKey(): boolean {
    const cause = this.error instanceof UnavailableError ? this.error.cause : undefined;
    return this.reason === "keystore" && cause instanceof DOMException && cause.name === "InvalidAccessError";
  }
}

/** Runs a call to the browser, and names whatever it throws. */
export async function guarded<Value>(reason: string, call: () => Promise<Value>): Promise<Value> {
  try {
    return await call();
  } catch (error) {
    throw error instanceof UnavailableError ? Failure.of(error) : Failure.unavailable(reason, error);
  }
}
