import { Enroller, isAlive, type Need, type Session } from "./enroller.js";
import { Failure } from "./failure.js";
import { InstallStore } from "./install-store.js";
import { type AttestGateState, report, type Settings } from "./options.js";
import type { Platform } from "./platform.js";
import { backOff, within } from "./timing.js";

interface Waiter {
  waitsForRetries: boolean;
  resolve(session: Session): void;
  reject(error: unknown): void;
}

interface Attempt {
  stop: AbortController;
  startedAt: number;
  /** Set once it has had to back off. */
  failure?: Failure;
}

/** The time after a failed attempt in which no other starts, so that requests cannot cause a storm of them. */
interface Cooldown {
  failure: Failure;
  failures: number;
  until: number;
  /** The end of the gateway's `Retry-After`, which nothing cuts short. */
  notBefore: number;
}

/** Keeps one token fresh. Any number of requests share one attempt to get it. */
export class Sessions {
  private store: InstallStore;
  private isEnabled: boolean;
  private session?: Session;
  private need: Need = {};
  private attempt?: Attempt;
  private cooldown?: Cooldown;
  private readonly waiters = new Set<Waiter>();

  constructor(
    private readonly settings: Settings,
    private readonly platform: Platform,
  ) {
    this.store = new InstallStore(platform, settings.gateway, settings.user);
    this.isEnabled = settings.enabled;
  }

  get state(): AttestGateState {
    return this.session ? "ready" : this.attempt ? "working" : this.cooldown ? "failed" : "idle";
  }

  get tier(): string | undefined {
    return this.session?.token.tier;
  }

  async installId(): Promise<string | null> {
    if (this.session) return this.session.signer.thumbprint;
    const install = await this.store.install().catch(() => undefined);
    return install?.stage === "enrolled" ? install.thumbprint : null;
  }

  start(): void {
    if (!this.session) this.begin();
  }

  setUser(user: string | undefined): void {
    const store = new InstallStore(this.platform, this.settings.gateway, user);
    if (store.slot === this.store.slot) return;
    this.abandon(new DOMException("The user has changed", "AbortError"));
    this.store = store;
  }

  reset(): Promise<void> {
    this.abandon(new DOMException("The client was reset", "AbortError"));
    return this.store.forget();
  }

  setEnabled(isEnabled: boolean): void {
    if (isEnabled === this.isEnabled) return;
    this.isEnabled = isEnabled;
    if (isEnabled) this.start();
    else this.abandon(Failure.unavailable("disabled"));
  }

  retryNow(): void {
    if (!this.cooldown) return;
    this.cooldown.until = this.cooldown.notBefore;
    this.begin();
  }

  /** An answer from the gateway shows that the browser is online again. */
  retryIfOffline(): void {
    if (this.cooldown?.failure.reason === "offline") this.retryNow();
  }

  /** Drops a session that has failed. Of many requests that report the same one, only the first counts. */
  discard(failed: Session, need: Need = {}): void {
    if (this.session !== failed) return;
    this.session = undefined;
    this.need = { ...this.need, ...need };
    this.begin();
  }

  /** The gateway paused attestation in answer to a request's challenge. */
  pause(failure: Failure): void {
    this.abandon(failure);
    this.coolDown(failure);
  }

  /**
   * Without `waitsForRetries`, the caller gets the first failure, and its time limit counts from the
   * start of the attempt, so that a slow one does not delay each request anew.
   */
  async get(limitMs: number, waitsForRetries: boolean, signal?: AbortSignal): Promise<Session> {
    if (!this.isEnabled) throw Failure.unavailable("disabled");
    const now = this.platform.now();
    if (this.session && !isAlive(this.session.token, now)) this.session = undefined;
    if (!this.session || now >= this.session.renewAt) this.begin();
    if (this.session) return this.session;
    const { attempt } = this;
    if (!attempt) throw this.cooldown?.failure;
    if (attempt.failure && !waitsForRetries) throw attempt.failure;
    const left = waitsForRetries ? limitMs : limitMs - (this.platform.elapsed() - attempt.startedAt);
    const wait = (givenUp: AbortSignal): Promise<Session> =>
      new Promise((resolve, reject) => {
        const waiter = { waitsForRetries, resolve, reject };
        this.waiters.add(waiter);
        givenUp.addEventListener("abort", () => this.waiters.delete(waiter));
      });
    return within(left, wait, signal).catch((error: unknown) => {
      // The failure that the attempt is backing off from is more useful to the caller than a timeout.
      throw error instanceof Failure && error.reason === "timeout" ? (attempt.failure ?? error) : error;
    });
  }

  private begin(): void {
    const startedAt = this.platform.elapsed();
    if (!this.isEnabled || this.attempt || (this.cooldown && startedAt < this.cooldown.until)) return;
    const attempt: Attempt = { stop: new AbortController(), startedAt };
    this.attempt = attempt;
    const onWait = (failure: Failure): void => {
      attempt.failure = failure;
      for (const waiter of this.takeWaiters((each) => !each.waitsForRetries)) waiter.reject(failure);
    };
    // Only the first attempt waits and tries again, to spare a gateway that is down.
    new Enroller(this.settings, this.platform, this.store, attempt.stop.signal)
      .obtainSession(this.need, this.cooldown ? undefined : onWait)
      .catch(Failure.of)
      .then((outcome) => this.finish(attempt, outcome));
  }

  private finish(attempt: Attempt, outcome: Session | Failure): void {
    if (this.attempt !== attempt) return;
    this.attempt = undefined;
    const durationMs = this.platform.elapsed() - attempt.startedAt;
    if (outcome instanceof Failure) {
      if (outcome.reason === "paused") this.session = undefined;
      // If evidence is still needed, the gateway asks again.
      this.need = { ...this.need, evidence: false };
      this.coolDown(outcome);
      report(this.settings, "token_failed", outcome.reason, durationMs);
      for (const waiter of this.takeWaiters()) waiter.reject(outcome);
    } else {
      this.session = outcome;
      this.need = { lastToken: outcome.token.text };
      this.cooldown = undefined;
      report(this.settings, "token_obtained", outcome.token.tier, durationMs);
      for (const waiter of this.takeWaiters()) waiter.resolve(outcome);
    }
  }

  /** The back-off stays under a minute, to notice recovery soon, but grows to an hour for a persistent failure. */
  private coolDown(failure: Failure): void {
    const now = this.platform.elapsed();
    const failures = (this.cooldown?.failures ?? 0) + 1;
    const notBefore = now + failure.retryAfterMs;
    const pause = backOff(failures + 2, 0, failure.isPersistent && !this.session ? 3_600_000 : undefined);
    this.cooldown = { failure, failures, until: Math.max(now + pause, notBefore), notBefore };
  }

  private abandon(error: unknown): void {
    this.attempt?.stop.abort();
    this.attempt = undefined;
    this.session = undefined;
    this.cooldown = undefined;
    this.need = {};
    for (const waiter of this.takeWaiters()) waiter.reject(error);
  }

  private takeWaiters(isChosen: (waiter: Waiter) => boolean = () => true): Waiter[] {
    const chosen = [...this.waiters].filter(isChosen);
    for (const waiter of chosen) this.waiters.delete(waiter);
    return chosen;
  }
}
