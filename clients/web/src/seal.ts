import { base64Url, utf8 } from "./signer.js";

const CURVE = { name: "ECDH", namedCurve: "P-256" };
const HEADER = base64Url(utf8(JSON.stringify({ typ: "sealed+jwt", alg: "HS256" })));

function decode(text = ""): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));
}

/** Makes proofs with the key that came with one token. Scripts cannot read that key, and it is never stored. */
export class Seal {
  constructor(
    private readonly key: CryptoKey,
    readonly methods: string[],
  ) {}

  async proof(payload: string): Promise<string> {
    const sealed = `${HEADER}.${payload}`;
    return `${sealed}.${base64Url(await crypto.subtle.sign("HMAC", this.key, utf8(sealed)))}`;
  }
}

/** The key to which the gateway encrypts one token's seal key. */
export class SealRequest {
  private constructor(
    private readonly key: CryptoKey,
    /** The proof's `epk`. */
    readonly jwk: JsonWebKey,
  ) {}

  /** Undefined if the browser cannot make the key. */
  static async make(): Promise<SealRequest | undefined> {
    try {
      const keys = await crypto.subtle.generateKey(CURVE, false, ["deriveBits"]);
      const { crv, kty, x, y } = await crypto.subtle.exportKey("jwk", keys.publicKey);
      return new SealRequest(keys.privateKey, { crv, kty, x, y });
    } catch {
      return undefined;
    }
  }

  /** Reads the `seal` member of a token reply. Undefined if there is none or it cannot be decrypted. */
  async open(member: unknown): Promise<Seal | undefined> {
    const { key, methods } = (member ?? {}) as { key?: unknown; methods?: unknown };
    if (typeof key !== "string" || !Array.isArray(methods)) return undefined;
    return this.unwrap(key).then(
      (opened) => new Seal(opened, methods),
      () => undefined,
    );
  }

  /** A compact JWE with `ECDH-ES` and `A256GCM`. Any other kind fails the check of its tag. */
  private async unwrap(compact: string): Promise<CryptoKey> {
    const [header = "", , iv, ciphertext, tag] = compact.split(".");
    const { epk } = JSON.parse(new TextDecoder().decode(decode(header)));
    const sender = await crypto.subtle.importKey("jwk", epk, CURVE, false, []);
    const secret = await crypto.subtle.deriveBits({ name: "ECDH", public: sender }, this.key, 256);
    const wrapped = Uint8Array.of(...decode(ciphertext), ...decode(tag));
    const cipher = { name: "AES-GCM", iv: decode(iv), additionalData: utf8(header) };
    const hmac = { name: "HMAC", hash: "SHA-256", length: 256 };
    return crypto.subtle.unwrapKey("raw", wrapped, await contentKey(secret), cipher, hmac, false, ["sign"]);
  }
}

/** RFC 7518, 4.6.2: round one, the secret, the algorithm's name, two empty parties, and the key's size in bits. */
async function contentKey(secret: ArrayBuffer): Promise<CryptoKey> {
  const parts = [[0, 0, 0, 1], new Uint8Array(secret), [0, 0, 0, 7], utf8("A256GCM"), new Uint8Array(8), [0, 0, 1, 0]];
  const key = await crypto.subtle.digest("SHA-256", Uint8Array.from(parts.flatMap((part) => [...part])));
  return crypto.subtle.importKey("raw", key, "AES-GCM", false, ["unwrapKey"]);
}
