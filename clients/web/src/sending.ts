import type { Session } from "./enroller.js";
import type { RefusedError } from "./errors.js";
import { Failure } from "./failure.js";
import { report, type Settings } from "./options.js";
import type { Outgoing } from "./outgoing.js";
import type { Platform } from "./platform.js";
import type { Sessions } from "./sessions.js";
import { requestHash } from "./signer.js";
import { backOff, type RetryBudget, within } from "./timing.js";

/** What all of a client's requests share. */
export interface Client {
  settings: Settings;
  platform: Platform;
  sessions: Sessions;
  budget: RetryBudget;
  /** Ends sealing. A sealed request starts no step-up, and the second factor may be sent after a renewal. */
  wasAskedToStepUp?: boolean;
  /** The standard sends each character of a header as one byte, but WebKitGTK sends UTF-8. Only a refusal tells. */
  sendsUtf8Headers?: boolean;
}

const MAXIMUM_ATTEMPTS = 4;
const IDEMPOTENT = ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"];
/** These refusals are not caused by load, so their retries do not use the budget. */
const UNBUDGETED_RETRIES = ["challenge_invalid", "proof_replayed"];

/** Signs each attempt at one request, and handles its refusals. */
export class RequestAttempts {
  private attempts = 0;
  /** How much of the timeout is used. Time on the network does not count. */
  private waitedMs = 0;
  private needsEvidence: boolean;
  /** Sending it without credentials is forbidden, or of no use. */
  private mustSign: boolean;
  private maySeal: boolean;
  private isSealed = false;
  private readonly firstAssumedUtf8: boolean;
  private assumesUtf8: boolean;
  private session?: Session;
  /** Why the latest attempt went without a token or without evidence. */
  private failure?: Failure;

  constructor(
    private readonly client: Client,
    private readonly outgoing: Outgoing,
  ) {
    this.needsEvidence = outgoing.isAttested ?? false;
    this.mustSign = client.settings.requiresToken;
    this.maySeal = outgoing.maySeal ?? true;
    this.firstAssumedUtf8 = this.assumesUtf8 = client.sendsUtf8Headers ?? false;
  }

  /** Credentials, or else `X-Attest-Unavailable`. */
  async prepare(): Promise<Record<string, string>> {
    const { platform, settings } = this.client;
    const startedAt = platform.elapsed();
    this.failure = undefined;
    const headers = await this.credentials(startedAt + this.limitMs()).catch((error: unknown) => {
      this.session = undefined;
      return this.tolerate(error);
    });
    const durationMs = platform.elapsed() - startedAt;
    this.waitedMs += durationMs;
    const reason = headers["X-Attest-Unavailable"];
    report(settings, reason ? "request_unsigned" : "request_signed", reason, durationMs);
    return headers;
  }

  /** Recovers from the refusal. Throws when the request should not be sent again. */
  async resolve(refusal: RefusedError): Promise<void> {
    const canBeResent = this.outgoing.body !== undefined;
    if (this.failure && ["credentials_missing", "evidence_required"].includes(refusal.code)) {
      // The route requires what is missing, so wait the full timeout for it, and report why if it fails.
      this.client.sessions.retryIfOffline();
      if (!canBeResent || this.mustSign) throw this.failure;
      this.mustSign = true;
      return;
    }
    const isRetry = refusal.action === "retry" || (refusal.action === "retry_if_safe" && this.isSafeToRepeat);
    if (!isRetry) this.applyAction(refusal);
    this.attempts += 1;
    if (!canBeResent || this.attempts >= MAXIMUM_ATTEMPTS) throw refusal;
    if (isRetry || refusal.retryAfterMs !== undefined) await this.backOff(refusal);
  }

  private get isSafeToRepeat(): boolean {
    return this.outgoing.isSafeToRepeat ?? IDEMPOTENT.includes(this.outgoing.request.method);
  }

  private get mayTryOtherEncoding(): boolean {
    const authorization = this.outgoing.request.headers.get("authorization") ?? "";
    return this.assumesUtf8 === this.firstAssumedUtf8 && /[\x80-\xff]/.test(authorization);
  }

  private get signedBody(): Blob | undefined {
    const { body } = this.outgoing;
    return body && body.size <= this.client.settings.maximumSignedBody ? body : undefined;
  }

  private limitMs(): number {
    const { timeoutMs, tokenWaitMs, pathsThatNeverWait } = this.client.settings;
    const left = timeoutMs - this.waitedMs;
    if (this.mustSign) return left;
    const { pathname } = new URL(this.outgoing.request.url);
    return pathsThatNeverWait.some((prefix) => pathname.startsWith(prefix)) ? 0 : Math.min(left, tokenWaitMs);
  }

  private async credentials(deadline: number, mayReplaceKey = true): Promise<Record<string, string>> {
    const { platform, sessions } = this.client;
    const { request, isReusable } = this.outgoing;
    const session = await sessions.get(deadline - platform.elapsed(), this.mustSign, request.signal);
    this.session = session;
    let headers: Record<string, string> = { "X-Attest-Token": session.token.text };
    if (isReusable) return headers;
    const rh = this.signedBody && (await requestHash(request, this.signedBody, this.assumesUtf8));
    let nonce: string | undefined;
    if (this.needsEvidence && rh) {
      try {
        const attest = (signal: AbortSignal) => evidenceFor(rh, session, signal);
        const { challenge, evidence } = await within(deadline - platform.elapsed(), attest, request.signal);
        nonce = challenge;
        headers["X-Attest-Evidence"] = evidence;
      } catch (error) {
        if (error instanceof Failure && error.reason === "paused") {
          sessions.pause(error);
          throw error;
        }
        headers = { ...headers, ...this.tolerate(error) };
      }
    }
    const claims = { ath: session.tokenHash, rh, nonce };
    const sealed = rh && (await this.sealedProof(session, claims));
    this.isSealed = Boolean(sealed);
    try {
      const proof = sealed || (await session.signer.proof(request.method, request.url, claims));
      return { ...headers, "X-Attest-DPoP": proof };
    } catch (error) {
      if (!mayReplaceKey || !Failure.of(error).isDeadKey) throw error;
      sessions.discard(session, { forget: session.signer.thumbprint });
      return this.credentials(deadline, false);
    }
  }

  /** Undefined if the request is to be signed. */
  private async sealedProof({ seal, signer }: Session, claims: object): Promise<string | undefined> {
    const { method, url } = this.outgoing.request;
    const maySeal = this.maySeal && !this.needsEvidence && !this.client.wasAskedToStepUp;
    if (!maySeal || !seal?.methods.includes(method)) return undefined;
    return seal.proof(signer.payload(method, url, claims)).catch(() => undefined);
  }

  /** The header that says what is missing, if the request may go without it. */
  private tolerate(error: unknown): Record<string, string> {
    if (this.mustSign || !(error instanceof Failure)) throw error;
    this.failure = error;
    return { "X-Attest-Unavailable": error.reason };
  }

  private applyAction(refusal: RefusedError): void {
    const session = this.session;
    const { sessions } = this.client;
    if (!session) throw refusal;
    if (refusal.action === "step_up") this.client.wasAskedToStepUp = true;
    if (this.isSealed && refusal.code === "proof_invalid") {
      session.seal = undefined;
      this.maySeal = false;
    } else if (refusal.code === "request_mismatch" && this.mayTryOtherEncoding) {
      this.client.sendsUtf8Headers = this.assumesUtf8 = !this.assumesUtf8;
    } else if (refusal.action === "refresh") sessions.discard(session);
    else if (refusal.action === "reattest") sessions.discard(session, { evidence: true });
    else if (refusal.action === "enroll") sessions.discard(session, { forget: session.signer.thumbprint });
    else if (refusal.action === "attest_request" && this.signedBody) this.needsEvidence = true;
    else throw refusal;
    // Only an enforced route refuses credentials, so an unsigned resend would fail too.
    this.mustSign = true;
  }

  private async backOff(refusal: RefusedError): Promise<void> {
    const { budget, platform, settings } = this.client;
    // A `Retry-After` beyond the timeout goes to the page as the refusal.
    if ((refusal.retryAfterMs ?? 0) > settings.timeoutMs - this.waitedMs) throw refusal;
    if (!UNBUDGETED_RETRIES.includes(refusal.code) && !budget.spend(platform.elapsed())) throw refusal;
    const pauseMs = backOff(this.attempts - 1, refusal.retryAfterMs);
    this.waitedMs += pauseMs;
    await within(Infinity, () => platform.sleep(pauseMs), this.outgoing.request.signal);
  }
}

async function evidenceFor(
  rh: string,
  session: Session,
  signal: AbortSignal,
): Promise<{ challenge: string; evidence: string }> {
  const challenge = await session.api.challenge("request");
  const evidence = await session.api.evidence(`request.${challenge}.${session.signer.thumbprint}.${rh}`, signal);
  return { challenge, evidence };
}
