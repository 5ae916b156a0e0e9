import { encodeForm } from "./form.js";

/** A request whose bytes are final. */
export interface Outgoing {
  request: Request;
  /** Undefined if the body cannot be read ahead. It is then neither signed nor sent again. */
  body?: Blob;
  isAttested?: boolean;
  isSafeToRepeat?: boolean;
  /** Asks for the token alone, with no proof. */
  isReusable?: boolean;
  /** False if the gateway takes no seal here, or if the client will not see the reply. */
  maySeal?: boolean;
}

/** Encodes the body once, so that a form's boundary is the same in what is signed and what is sent. */
export async function outgoingFrom(request: Request, given?: BodyInit | null): Promise<Outgoing> {
  if (given instanceof ReadableStream) return { request };
  if (given instanceof FormData) return withForm(request, given);
  if (!request.headers.get("content-type")?.startsWith("multipart/")) return { request, body: await request.blob() };
  // WebKit can send a `Request` whose form holds a `Blob`, but cannot read it.
  const unread = request.clone();
  return request.blob().then(
    (body) => ({ request, body }),
    (error: unknown) => {
      if (error instanceof DOMException && error.name === "InvalidStateError") return { request: unread };
      throw error;
    },
  );
}

/** Others would send a stream's name as text, or fail only when it is sent. */
export function canSendStreams(url: string): boolean {
  let isDuplexRead = false;
  const init = {
    method: "POST",
    body: new ReadableStream(),
    get duplex() {
      isDuplexRead = true;
      return "half";
    },
  };
  return !new Request(url, init).headers.has("content-type") && isDuplexRead;
}

/** The browser's own encoding is not used, because WebKit cannot read it back. */
function withForm(request: Request, form: FormData): Outgoing {
  const withCrLf = (text: string): string => text.replace(/\r\n|\r|\n/g, "\r\n");
  const { type, parts } = encodeForm<File>(
    [...form].map(([name, value]) => [withCrLf(name), typeof value === "string" ? withCrLf(value) : value]),
  );
  request.headers.set("content-type", type);
  return { request, body: new Blob(parts) };
}
