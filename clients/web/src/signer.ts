import { guarded } from "./failure.js";
import type { Platform } from "./platform.js";

export function base64Url(bytes: ArrayBuffer | Uint8Array): string {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export function utf8(text: string): Uint8Array<ArrayBuffer> {
  return new TextEncoder().encode(text);
}

/** The SHA-256 of text or bytes, as base64url. */
export async function digest(data: string | ArrayBuffer): Promise<string> {
  return base64Url(await crypto.subtle.digest("SHA-256", typeof data === "string" ? utf8(data) : data));
}

/** The path and query as `fetch` sends them. `URL.search` would drop a lone question mark. */
export function targetOf(url: string): string {
  return url.slice(new URL(url).origin.length).replace(/#.*/s, "");
}

/** The protocol's `rh`. */
export async function requestHash(request: Request, body: Blob, hasUtf8Headers: boolean): Promise<string> {
  const head = `${request.method}\n${targetOf(request.url)}\n${request.headers.get("authorization") ?? ""}\n`;
  const bytes = hasUtf8Headers ? utf8(head) : Uint8Array.from(head, (character) => character.charCodeAt(0));
  return digest(await new Blob([bytes, body]).arrayBuffer());
}

/** Makes proofs with one session key. */
export class Signer {
  private constructor(
    private readonly platform: Platform,
    private readonly key: CryptoKey,
    private readonly header: string,
    /** RFC 7638's, which is also the install's id. */
    readonly thumbprint: string,
  ) {}

  static of(keys: CryptoKeyPair, platform: Platform): Promise<Signer> {
    return guarded("keystore", async () => {
      const { crv, kty, x, y } = await crypto.subtle.exportKey("jwk", keys.publicKey);
      const jwk = { crv, kty, x, y };
      const header = base64Url(utf8(JSON.stringify({ typ: "dpop+jwt", alg: "ES256", jwk })));
      return new Signer(platform, keys.privateKey, header, await digest(JSON.stringify(jwk)));
    });
  }

  /** A proof's middle segment: these claims, and those that every proof has. */
  payload(method: string, url: string, claims: object): string {
    const payload = {
      jti: base64Url(crypto.getRandomValues(new Uint8Array(16))),
      htm: method,
      htu: url.replace(/[?#].*/s, ""),
      iat: Math.floor(this.platform.now() / 1000),
      ...claims,
    };
    return base64Url(utf8(JSON.stringify(payload)));
  }

  async proof(method: string, url: string, claims: object): Promise<string> {
    const signed = `${this.header}.${this.payload(method, url, claims)}`;
    return `${signed}.${base64Url(await guarded("keystore", () => this.platform.sign(this.key, utf8(signed))))}`;
  }
}
