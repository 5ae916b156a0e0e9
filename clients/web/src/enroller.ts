import { Failure } from "./failure.js";
import { GatewayApi, type TokenReply } from "./gateway-api.js";
import type { Install, InstallStore, Token } from "./install-store.js";
import type { Settings } from "./options.js";
import type { Platform } from "./platform.js";
import type { Seal } from "./seal.js";
import { digest, Signer } from "./signer.js";
import { backOff, jitter, within } from "./timing.js";

/** What lets requests be signed. Its times are on the user's clock. */
export interface Session {
  token: Token;
  tokenHash: string;
  signer: Signer;
  api: GatewayApi;
  renewAt: number;
  /** Undefined unless the gateway gave one to this page, with the token. */
  seal?: Seal;
}

/** What the next attempt has to do. */
export interface Need {
  /** The token that this page last had. A stored token is used only if it differs. */
  lastToken?: string;
  evidence?: boolean;
  /** The thumbprint of an install that must be replaced. */
  forget?: string;
}

const STEPS = 6;
/** Long enough for a click, and within the default life of a challenge. */
const WIDGET_LIMIT_MS = 100_000;
/** The short wait for evidence that is not due yet. */
const EARLY_WIDGET_LIMIT_MS = 5000;

/** A clock that was set back makes a token's age unknown. */
export function isAlive(token: Token, now: number): boolean {
  return now >= token.askedAt && now < token.askedAt + token.lifeMs * 0.97;
}

/** One attempt to get a session: from storage, by renewing an install, or by enrolling. */
export class Enroller {
  private readonly api: GatewayApi;
  private needsEvidence = false;

  constructor(
    private readonly settings: Settings,
    private readonly platform: Platform,
    private readonly store: InstallStore,
    private readonly signal: AbortSignal,
  ) {
    this.api = new GatewayApi(settings, platform, store);
  }

  /** With `onWait`, a transient fault is reported to it and waited out. */
  async obtainSession(need: Need, onWait?: (failure: Failure) => void): Promise<Session> {
    if (!this.platform.isSupported() && !this.settings.debugCredential) throw Failure.unavailable("unsupported");
    const pause = await this.store.pauseLeftMs();
    if (pause) throw Failure.unavailable("paused", undefined, pause);
    if (need.forget) await this.store.change(need.forget, "delete");
    this.needsEvidence = need.evidence ?? false;
    for (let step = 0; ; step++) {
      try {
        return await this.platform.exclusively(this.store.slot, () => this.step(need.lastToken));
      } catch (error) {
        const failure = Failure.of(error);
        const isWorthWaiting = failure.isTransient && failure.retryAfterMs <= this.settings.timeoutMs;
        if (!onWait || !isWorthWaiting || step === STEPS - 1 || this.signal.aborted) throw failure;
        onWait(failure);
        await this.platform.sleep(backOff(step, failure.retryAfterMs));
      }
    }
  }

  private async step(lastToken: string | undefined): Promise<Session> {
    this.signal.throwIfAborted();
    const install = await this.store.install();
    if (!install || install.stage === "new") return this.enroll();
    const signer = await Signer.of(install.keys, this.platform);
    const token = await this.store.token();
    const isOurs = token?.thumbprint === install.thumbprint && token.appVersion === this.settings.appVersion;
    if (isOurs && !this.needsEvidence && token.text !== lastToken && isAlive(token, this.platform.now())) {
      return this.session(token, signer);
    }
    try {
      return await this.renew(install, signer);
    } catch (error) {
      const failure = Failure.of(error);
      if (failure.reason !== "install_unknown" && !failure.isDeadKey) throw failure;
      const isReusable = install.stage === "sent" && !failure.isDeadKey;
      await this.store.change(install.thumbprint, isReusable ? { stage: "new" } : "delete");
      return this.enroll();
    }
  }

  private async enroll(): Promise<Session> {
    const challenge = await this.api.challenge("enroll");
    this.signal.throwIfAborted();
    const install = (await this.store.install()) ?? (await this.store.createInstall());
    const signer = await Signer.of(install.keys, this.platform);
    const evidence = await this.evidence(`enroll.${challenge}.${signer.thumbprint}`, WIDGET_LIMIT_MS);
    const body = this.settings.debugCredential
      ? { platform: "debug", credential: evidence }
      : { platform: "web", captcha_token: evidence };
    await this.store.change(signer.thumbprint, { stage: "sent", evidenceAt: this.platform.now() });
    return this.keep(await this.api.token("enroll", body, challenge, signer), signer, true);
  }

  private async renew(install: Install, signer: Signer, offersEvidence = true): Promise<Session> {
    const challenge = await this.api.challenge("session");
    const binding = `session.${challenge}.${signer.thumbprint}`;
    const isNearlyDue = this.platform.now() - install.evidenceAt > this.settings.reattestAfterMs * 0.8;
    let evidence: string | undefined;
    let widgetFailure: unknown;
    if (this.needsEvidence || (isNearlyDue && offersEvidence)) {
      // Without early evidence the gateway may still renew: it is not due yet, or an outage has started the grace.
      const limit = this.needsEvidence ? WIDGET_LIMIT_MS : EARLY_WIDGET_LIMIT_MS;
      evidence = await this.evidence(binding, limit).catch((error: unknown) => {
        if (this.needsEvidence) throw error;
        widgetFailure = error;
        return undefined;
      });
    }
    try {
      const body = { install_id: signer.thumbprint, captcha_token: evidence };
      return await this.keep(await this.api.token("session", body, challenge, signer), signer, evidence !== undefined);
    } catch (error) {
      const { reason } = Failure.of(error);
      if (this.needsEvidence) throw error;
      if (evidence && ["evidence_invalid", "vendor_unavailable"].includes(reason)) {
        return this.renew(install, signer, false);
      }
      if (reason !== "attestation_stale") throw error;
      if (widgetFailure && Failure.of(widgetFailure).reason === "widget_blocked") throw widgetFailure;
      this.needsEvidence = true;
      return this.renew(install, signer);
    }
  }

  private evidence(binding: string, limitMs: number): Promise<string> {
    return within(limitMs, (signal) => this.api.evidence(binding, signal), this.signal);
  }

  private async keep({ token, seal }: TokenReply, signer: Signer, gaveEvidence: boolean): Promise<Session> {
    try {
      await this.store.change(signer.thumbprint, {
        stage: "enrolled",
        ...(gaveEvidence && { evidenceAt: token.askedAt }),
      });
      await this.store.keep(token);
    } catch {
      // The token is valid even if this write fails, and the next attempt repeats it.
    }
    return { ...(await this.session(token, signer)), seal };
  }

  private async session(token: Token, signer: Signer): Promise<Session> {
    const renewAt = token.askedAt + token.lifeMs * jitter(0.7, 0.85);
    return { token, tokenHash: await digest(token.text), signer, api: this.api, renewAt };
  }
}
