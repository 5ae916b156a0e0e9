// Only what the package calls, for type checking without Expo.

declare module "expo" {
  export function requireNativeModule<Module>(name: string): Module;
}

declare module "expo/fetch" {
  export interface FetchRequestInit {
    body?: BodyInit | null;
    credentials?: RequestCredentials;
    headers?: HeadersInit;
    method?: string;
    signal?: AbortSignal | null;
    redirect?: RequestRedirect;
  }
  export function fetch(url: string, init?: FetchRequestInit): Promise<Response>;
}

declare module "expo-crypto" {
  export enum CryptoDigestAlgorithm {
    SHA256 = "SHA-256",
  }
  export function digest(algorithm: CryptoDigestAlgorithm, data: BufferSource): Promise<ArrayBuffer>;
}

declare module "expo-file-system" {
  export class File {
    constructor(uri: string);
    bytes(): Promise<Uint8Array<ArrayBuffer>>;
  }
}
