/** What crosses the bridge, in either direction. */
export type Fields = Record<string, string>;

/** Bytes that are the script's own. */
export type Bytes = Uint8Array<ArrayBuffer>;

/** All that the client needs of Expo. */
export interface Platform {
  callBridge(method: string, fields: Fields): Promise<Fields>;
  /** Must send the bytes that it is given, and be able to leave a redirect alone. */
  fetch(url: string, init: RequestInit): Promise<Response>;
  sha256(bytes: Bytes): Promise<ArrayBuffer>;
  readFile(uri: string): Promise<Bytes>;
}
