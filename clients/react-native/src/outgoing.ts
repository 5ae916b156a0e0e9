import { concatenate, type Encoded, encodeBody } from "./body";
import type { Bytes, Platform } from "./platform";

/** A request whose bytes are final. */
export interface Outgoing {
  method: string;
  origin: string;
  /** The path and query. */
  target: string;
  headers: Headers;
  body?: Bytes;
}

/** URLSession and OkHttp each escape some characters that the other leaves. Neither touches a URL in this form. */
function locate(url: URL): Pick<Outgoing, "origin" | "target"> {
  const path = url.pathname.replace(/%(?![0-9a-f]{2})|[^\w\-.~!$&'()*+,;=:@/%]/gi, escaped);
  const query = url.search.replace(/%(?![0-9a-f]{2})|[^\w\-.~!$&()*+,;=:@/?%]/gi, escaped);
  return { origin: url.origin, target: path + query };
}

/** A parsed URL holds only printable ASCII. */
function escaped(character: string): string {
  return `%${character.charCodeAt(0).toString(16).toUpperCase()}`;
}

/** The request that `fetch` would make of these. */
export async function outgoingFrom(input: RequestInfo | URL, init: RequestInit, platform: Platform): Promise<Outgoing> {
  const request = input instanceof Request ? input : undefined;
  const method = (init.method ?? request?.method ?? "GET").toUpperCase();
  const headers = new Headers(init.headers ?? request?.headers);
  const takesBody = method !== "GET" && method !== "HEAD";
  if (init.body != null && !takesBody) throw new TypeError(`A ${method} request cannot have a body`);
  // React Native's `Request` cannot read a form back, but keeps the body that it was given.
  const given = init.body ?? (takesBody ? (request as { _bodyInit?: BodyInit } | undefined)?._bodyInit : undefined);
  let body: Encoded | undefined;
  if (given != null) body = await encodeBody(given, platform);
  else if (request && takesBody) body = { bytes: new Uint8Array(await request.arrayBuffer()) };
  // React Native apps often name the multipart type themselves, and count on the boundary being added.
  const type = headers.get("content-type");
  if (body?.type && (!type || given instanceof FormData)) headers.set("content-type", body.type);
  return { method, ...locate(new URL(request?.url ?? String(input))), headers, body: body?.bytes };
}

/** What a `Request` says of how it is sent, unless `init` says otherwise. */
export function optionsFrom<Init extends RequestInit>(input: RequestInfo | URL, init: Init): Init {
  const request = input instanceof Request ? input : undefined;
  return {
    ...init,
    // An app has no origin, so React Native takes `same-origin` for `include`. Expo's `fetch` may refuse it.
    credentials: (init.credentials ?? request?.credentials) === "omit" ? "omit" : "include",
    redirect: init.redirect ?? request?.redirect,
    signal: init.signal ?? request?.signal,
  };
}

/** The next hop, by the Fetch standard's rules. Undefined if the response is no redirect. */
export function redirected(request: Outgoing, response: Response): Outgoing | undefined {
  const location = response.headers.get("location");
  if (!location || ![301, 302, 303, 307, 308].includes(response.status)) return undefined;
  const url = new URL(location, request.origin + request.target);
  if (!["http:", "https:"].includes(url.protocol)) throw new TypeError("A redirect leads to a URL that is not HTTP");
  const next = { ...request, ...locate(url), headers: new Headers(request.headers) };
  if (next.origin !== request.origin) for (const name of ["authorization", "cookie"]) next.headers.delete(name);
  const becomesGet =
    response.status === 303 ? request.method !== "HEAD" : response.status < 303 && request.method === "POST";
  if (!becomesGet) return next;
  for (const name of ["content-type", "content-length", "content-encoding"]) next.headers.delete(name);
  return { ...next, method: "GET", body: undefined };
}

/** The protocol's `rh`. */
export async function requestHash(request: Outgoing, platform: Platform): Promise<string> {
  const head = `${request.method}\n${request.target}\n${request.headers.get("authorization")?.trim() ?? ""}\n`;
  const hash = await sha256Base64(concatenate([head, request.body ?? ""]), platform);
  return hash.replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");
}

export async function sha256Base64(bytes: Bytes, platform: Platform): Promise<string> {
  return btoa(String.fromCharCode(...new Uint8Array(await platform.sha256(bytes))));
}
