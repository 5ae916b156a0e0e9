import type { Bridge } from "./bridge";
import { type AttestGateError, errorFrom } from "./errors";
import type { Fields } from "./platform";

/** What the client is doing, for an app's own UI and logs. The tier is `unproven` for an install without evidence. */
export type AttestGateState =
  | { name: "idle" | "enrolling" | "renewing" }
  | { name: "waiting"; waitMs: number }
  | { name: "ready"; tier: string }
  | { name: "failed"; error: AttestGateError };

/** One thing that the client did, for an app's metrics. It holds no secret. */
export interface AttestGateEvent {
  kind: "token_obtained" | "token_failed" | "request_signed" | "request_unsigned" | "request_refused" | "play_failed";
  /** The tier, the reason, or the code of the refusal or of Play's error. */
  detail?: string;
  durationMs: number;
}

type StateListener = (state: AttestGateState) => void;

export function stateFrom(fields: Fields): AttestGateState {
  const name = fields.state as AttestGateState["name"];
  if (name === "waiting") return { name, waitMs: Number(fields.waitMillis) };
  if (name === "ready") return { name, tier: fields.tier ?? "" };
  return name === "failed" ? { name, error: errorFrom(fields) } : { name };
}

/** Tells the listener of each event, for as long as the script runs. */
export async function reportEvents(bridge: Bridge, listener: (event: AttestGateEvent) => void): Promise<never> {
  let last = await bridge.started;
  for (;;) {
    last = await bridge.ask("event", { number: last.number });
    const event = { kind: last.kind, detail: last.detail, durationMs: Number(last.durationMillis) } as AttestGateEvent;
    // Apart from this loop, so that a listener that throws does not end it.
    queueMicrotask(() => listener(event));
  }
}

/** Follows the state while anyone listens. All listeners share one waiting call. */
export class StateListeners {
  private readonly listeners = new Set<{ listener: StateListener }>();
  private isFollowing = false;
  private latest?: Fields;

  constructor(private readonly bridge: Bridge) {}

  add(listener: StateListener): () => void {
    const entry = { listener };
    this.listeners.add(entry);
    this.tell(entry);
    if (!this.isFollowing) void this.follow();
    return () => void this.listeners.delete(entry);
  }

  private async follow(): Promise<void> {
    this.isFollowing = true;
    try {
      while (this.listeners.size > 0) {
        this.latest = await this.bridge.ask("state", this.latest);
        for (const entry of this.listeners) this.tell(entry);
      }
    } finally {
      this.isFollowing = false;
      this.latest = undefined;
    }
  }

  private tell(entry: { listener: StateListener }): void {
    const { latest } = this;
    if (latest) queueMicrotask(() => this.listeners.has(entry) && entry.listener(stateFrom(latest)));
  }
}
