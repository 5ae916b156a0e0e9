import { Failure } from "./failure.js";

/** Gives up on `work` at the limit or at the abort, and tells it so through its own signal. */
export function within<Value>(
  limitMs: number,
  work: (signal: AbortSignal) => Promise<Value>,
  signal?: AbortSignal,
): Promise<Value> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stop = new AbortController();
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
    };
    const giveUp = (why: unknown): void => {
      end();
      reject(why);
      stop.abort();
    };
    const onAbort = (): void => giveUp(signal?.reason);
    // A longer delay overflows, and fires at once.
    const timer = setTimeout(() => giveUp(Failure.unavailable("timeout")), Math.min(limitMs, 2 ** 31 - 1));
    signal?.addEventListener("abort", onAbort);
    work(stop.signal).then(resolve, reject).finally(end);
  });
}

/** A random number in that range. */
export function jitter(least: number, most: number): number {
  return least + Math.random() * (most - least);
}

/** Exponential, with jitter, and never shorter than the gateway's `Retry-After`. */
export function backOff(failures: number, retryAfterMs = 0, limitMs = 25_000): number {
  return Math.max(Math.min(500 * 2 ** failures, limitMs) * jitter(0.5, 1), retryAfterMs * jitter(1, 1.2));
}

/** A token bucket for resends, so that an overloaded API is not sent each request four times. */
export class RetryBudget {
  private spent = 0;
  private updatedAt = 0;

  constructor(private readonly capacity: number) {}

  spend(now: number): boolean {
    this.spent = Math.max(this.spent - (now - this.updatedAt) / 10_000, 0);
    this.updatedAt = now;
    if (this.spent + 1 > this.capacity) return false;
    this.spent += 1;
    return true;
  }
}
