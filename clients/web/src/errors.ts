/** Why a request has no answer from the API. A network failure or an abort is thrown as `fetch` throws it. */
export class AttestGateError extends Error {
  override name: string = "AttestGateError";

  /** `code` is the gateway's refusal code, or the reason that `X-Attest-Unavailable` would give. */
  constructor(
    readonly code: string,
    options?: ErrorOptions,
  ) {
    super(`attestgate: ${code}`, options);
  }
}

/** No token or evidence could be had, for now or for good. */
export class UnavailableError extends AttestGateError {
  override name: string = "UnavailableError";
}

/** The gateway's answer to a request that did not pass. */
export class RefusedError extends AttestGateError {
  override name: string = "RefusedError";

  constructor(
    code: string,
    /** What the gateway says to do, such as `stop`. */
    readonly action: string,
    /** Give this to the gateway's operator, whose log says why. */
    readonly requestId?: string,
    /** How long to wait before sending again. */
    readonly retryAfterMs?: number,
  ) {
    super(code);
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

/** This build is below the policy's `min_version`. */
export class UpgradeRequiredError extends RefusedError {
  override name: string = "UpgradeRequiredError";
}

/** Undefined if these are not the headers of a refusal. */
export function refusalIn(headers: { get(name: string): string | null }): RefusedError | undefined {
  const code = headers.get("x-attest-error");
  if (!code) return undefined;
  const action = headers.get("x-attest-action") ?? "stop";
  const seconds = Number.parseInt(headers.get("retry-after") ?? "", 10);
  const retryAfterMs = seconds >= 0 ? Math.min(seconds, 3600) * 1000 : undefined;
  const Kind = action === "step_up" ? StepUpRequiredError : action === "upgrade" ? UpgradeRequiredError : RefusedError;
  return new Kind(code, action, headers.get("x-request-id") ?? undefined, retryAfterMs);
}
