import { refusalIn } from "./errors.js";
import { Failure, guarded } from "./failure.js";
import type { InstallStore, Token } from "./install-store.js";
import type { Settings } from "./options.js";
import type { Platform } from "./platform.js";
import { type Seal, SealRequest } from "./seal.js";
import { digest, type Signer } from "./signer.js";
import { within } from "./timing.js";

const CALL_LIMIT_MS = 20_000;

/** A token, which is stored, and its seal, which is not. */
export interface TokenReply {
  token: Token;
  seal?: Seal;
}

/** The gateway's own endpoints, and the evidence that they take. */
export class GatewayApi {
  constructor(
    private readonly settings: Settings,
    private readonly platform: Platform,
    private readonly store: InstallStore,
  ) {}

  async challenge(purpose: "enroll" | "session" | "request"): Promise<string> {
    const body = { purpose, platform: "web", app: this.platform.origin(), bucket: await this.store.bucket() };
    try {
      return String((await this.post("challenge", body, "challenge")).challenge);
    } catch (error) {
      const failure = Failure.of(error);
      if (failure.reason === "paused") await this.store.recordPause(failure.retryAfterMs);
      throw failure;
    }
  }

  async evidence(binding: string, signal: AbortSignal): Promise<string> {
    const cData = await digest(binding);
    return this.settings.debugCredential ?? guarded("widget_failed", () => this.platform.evidence(cData, signal));
  }

  async token(endpoint: "enroll" | "session", body: object, challenge: string, signer: Signer): Promise<TokenReply> {
    const { appVersion } = this.settings;
    const askedAt = this.platform.now();
    const sealRequest = await SealRequest.make();
    const claims = { nonce: challenge, app_version: appVersion, epk: sealRequest?.jwk };
    const proof = await signer.proof("POST", this.url(endpoint), claims);
    const answer = await this.post(endpoint, body, "access_token", { "X-Attest-DPoP": proof });
    const token = {
      text: String(answer.access_token),
      tier: String(answer.tier),
      lifeMs: Number(answer.expires_in) * 1000,
      askedAt,
      thumbprint: signer.thumbprint,
      appVersion,
    };
    return { token, seal: await sealRequest?.open(answer.seal) };
  }

  private url(endpoint: string): string {
    return `${this.settings.gateway}/attest/v1/${endpoint}`;
  }

  /** Anything but a refusal or an answer with `member`, such as a captive portal's page, is a network failure. */
  private post(endpoint: string, body: object, member: string, headers = {}): Promise<Record<string, unknown>> {
    return within(CALL_LIMIT_MS, async (signal) => {
      const request = new Request(this.url(endpoint), {
        method: "POST",
        headers: { "Content-Type": "application/json", ...headers },
        body: JSON.stringify(body),
        redirect: "error",
        signal,
      });
      const response = await this.platform.fetch(request).catch((error: unknown) => {
        throw new Failure(this.platform.isOffline() ? "offline" : "network", error);
      });
      const answer = await response.json().catch(() => undefined);
      const refusal = refusalIn(response.headers);
      if (refusal) throw refusal;
      if (response.ok && typeof answer?.[member] === "string") return answer;
      throw new TypeError(`${request.url} answered ${response.status}, and not as a gateway does`);
    });
  }
}
