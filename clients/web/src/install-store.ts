import { guarded } from "./failure.js";
import type { Platform } from "./platform.js";
import { Signer } from "./signer.js";

/** A token as the gateway gave it. Its times are on the user's clock. */
export interface Token {
  text: string;
  tier: string;
  lifeMs: number;
  askedAt: number;
  thumbprint: string;
  appVersion?: string;
}

/** A session key, and what the gateway knows of it. */
export interface Install {
  keys: CryptoKeyPair;
  thumbprint: string;
  /** `sent` means that the enrolment's answer may have been lost. */
  stage: "new" | "sent" | "enrolled";
  evidenceAt: number;
}

function asInstall(stored: unknown): Install | undefined {
  const install = stored as Partial<Install> | undefined;
  return install?.keys?.privateKey instanceof CryptoKey ? (install as Install) : undefined;
}

/** What is kept for one user of one gateway. A damaged value counts as absent. */
export class InstallStore {
  /** Names this user's values, and the lock on them. */
  readonly slot: string;

  constructor(
    private readonly platform: Platform,
    private readonly gateway: string,
    user: string | undefined,
  ) {
    this.slot = `${gateway} ${user ?? ""}`;
  }

  async install(): Promise<Install | undefined> {
    return asInstall(await this.read(`install ${this.slot}`));
  }

  /** Tabs may race to make a key. The first to store one wins, and all use it. */
  async createInstall(): Promise<Install> {
    const keys = await guarded("keystore", () => this.platform.generateKey());
    const { thumbprint } = await Signer.of(keys, this.platform);
    const fresh: Install = { keys, thumbprint, stage: "new", evidenceAt: 0 };
    return this.update(`install ${this.slot}`, (stored) => asInstall(stored) ?? fresh);
  }

  /** Changes or deletes the install, unless another tab has replaced it. */
  async change(thumbprint: string, changes: Partial<Install> | "delete"): Promise<void> {
    await this.update(`install ${this.slot}`, (stored) => {
      const install = asInstall(stored);
      if (install?.thumbprint !== thumbprint) return install;
      return changes === "delete" ? undefined : { ...install, ...changes };
    });
  }

  async forget(): Promise<void> {
    await this.update(`install ${this.slot}`, () => undefined);
    await this.update(`token ${this.slot}`, () => undefined);
  }

  async token(): Promise<Token | undefined> {
    const token = (await this.read(`token ${this.slot}`)) as Partial<Token> | undefined;
    return typeof token?.text === "string" ? (token as Token) : undefined;
  }

  async keep(token: Token): Promise<void> {
    await this.update(`token ${this.slot}`, () => token);
  }

  /** The number from 0 to 99 that `rollout` is compared with, drawn once. */
  async bucket(): Promise<number> {
    const stored = await this.read("bucket");
    if (typeof stored === "number") return stored;
    return this.update("bucket", (latest) => (typeof latest === "number" ? latest : Math.floor(Math.random() * 100)));
  }

  /** What is left of the gateway's last pause. None is longer than an hour, whatever happens to the clock. */
  async pauseLeftMs(): Promise<number> {
    const left = Number(await this.read(`pause ${this.gateway}`)) - this.platform.now();
    return left > 0 && left <= 3_600_000 ? left : 0;
  }

  async recordPause(milliseconds: number): Promise<void> {
    await this.update(`pause ${this.gateway}`, () => this.platform.now() + milliseconds);
  }

  private read(name: string): Promise<unknown> {
    return guarded("storage", () => this.platform.storage.read(name));
  }

  private update<Value>(name: string, change: (stored: unknown) => Value): Promise<Value> {
    return guarded("storage", () => this.platform.storage.update(name, change));
  }
}
