import type { Fields } from "./platform";

/** Why a request has no answer from the API. A network failure of the request itself is thrown as `fetch` throws it. */
export class AttestGateError extends Error {
  override name: string = "AttestGateError";
  /** The gateway's refusal code, or the reason that `X-Attest-Unavailable` would give. */
  readonly code: string;
  /** The Play dialog that can fix it; see `AttestGate.showRemedy`. */
  readonly remedy?: string;

  constructor(fields: Fields) {
    super(`attestgate: ${fields.error}${fields.detail ? ` (${fields.detail})` : ""}`);
    this.code = fields.error ?? "";
    this.remedy = fields.remedy;
  }
}

/** No token or evidence could be had, for now or for good. */
export class UnavailableError extends AttestGateError {
  override name: string = "UnavailableError";
}

/** The gateway's answer to a request that did not pass. */
export class RefusedError extends AttestGateError {
  override name: string = "RefusedError";
  /** What the gateway says to do, such as `stop`. */
  readonly action: string;
  /** Give this to the gateway's operator, whose log says why. */
  readonly requestId?: string;
  /** How long to wait before sending again. */
  readonly retryAfterMs?: number;

  constructor(fields: Fields) {
    super(fields);
    this.action = fields.action ?? "stop";
    this.requestId = fields.requestId;
    this.retryAfterMs = fields.retryAfterMillis ? Number(fields.retryAfterMillis) : undefined;
  }

  /** The API may have acted on the request, so it was not sent again. */
  get mayHaveBeenCarriedOut(): boolean {
    return this.action === "retry_if_safe";
  }
}

/** The user must pass the API's second factor; then send the request again. */
export class StepUpRequiredError extends RefusedError {
  override name: string = "StepUpRequiredError";
}

/** This version of the app is below the policy's `min_version`. */
export class UpgradeRequiredError extends RefusedError {
  override name: string = "UpgradeRequiredError";
}

/** The error for a failure that the bridge reports. */
export function errorFrom(fields: Fields): AttestGateError {
  if (fields.action === "step_up") return new StepUpRequiredError(fields);
  if (fields.action === "upgrade") return new UpgradeRequiredError(fields);
  return fields.action ? new RefusedError(fields) : new UnavailableError(fields);
}
