import { encodeForm, type FormFile } from "./form";
import type { Bytes, Platform } from "./platform";

/** A body as it is sent. */
export interface Encoded {
  bytes: Bytes;
  /** The content type that goes with it, unless the caller names one. */
  type?: string;
}

/** React Native's way to put a file in a form. */
interface FilePart extends FormFile {
  uri: string;
}

/** Text as UTF-8, and bytes as they are, one after the other. */
export function concatenate(parts: (string | Uint8Array)[]): Bytes {
  const pieces = parts.map((part) => (typeof part === "string" ? new TextEncoder().encode(part) : part));
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}

/** Makes a body final. Buffers are copied, so that the caller cannot change them after they are hashed. */
export async function encodeBody(body: BodyInit, platform: Platform): Promise<Encoded> {
  if (typeof body === "string") return { bytes: concatenate([body]), type: "text/plain;charset=UTF-8" };
  if (body instanceof URLSearchParams) {
    return { bytes: concatenate([body.toString()]), type: "application/x-www-form-urlencoded;charset=UTF-8" };
  }
  if (body instanceof ArrayBuffer) return { bytes: new Uint8Array(body.slice(0)) };
  if (ArrayBuffer.isView(body)) return { bytes: new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice() };
  if (body instanceof FormData) return readForm(body, platform);
  if ("getReader" in body) return { bytes: await readStream(body) };
  return { bytes: await readBlob(body), type: body.type || undefined };
}

async function readStream(stream: ReadableStream<Uint8Array>): Promise<Bytes> {
  const reader = stream.getReader();
  const chunks: Uint8Array[] = [];
  for (let next = await reader.read(); !next.done; next = await reader.read()) chunks.push(next.value);
  return concatenate(chunks);
}

async function readBlob(blob: Blob): Promise<Bytes> {
  if (typeof blob.arrayBuffer === "function") return new Uint8Array(await blob.arrayBuffer());
  // React Native's own Blob can be read only this way.
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(new Uint8Array(reader.result as ArrayBuffer));
    reader.onerror = () => reject(reader.error);
    reader.readAsArrayBuffer(blob);
  });
}

/** React Native would build the form in native code, where its bytes cannot be hashed. */
async function readForm(form: FormData, platform: Platform): Promise<Encoded> {
  const fields: [string, string | File | FilePart][] = [];
  form.forEach((value, name) => {
    fields.push([name, typeof value === "object" && value !== null ? value : String(value)]);
  });
  const { type, parts } = encodeForm(fields);
  const pieces: (string | Uint8Array)[] = [];
  for (const part of parts) {
    if (typeof part === "string") pieces.push(part);
    else pieces.push(await ("uri" in part ? platform.readFile(part.uri) : readBlob(part)));
  }
  return { bytes: concatenate(pieces), type };
}
