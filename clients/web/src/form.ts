// The React Native package links to this file, so it imports nothing and reads no file itself.

/** What a form's encoding needs to know of a file. */
export interface FormFile {
  name?: string;
  type?: string;
}

/** A form as `multipart/form-data`: its content type, and the pieces to join, among which are the files themselves. */
export function encodeForm<Part extends FormFile>(
  fields: [name: string, value: string | Part][],
): { type: string; parts: (string | Part)[] } {
  const boundary = `attestgate-${[1, 2, 3].map(() => Math.random().toString(36).slice(2)).join("")}`;
  const parts = fields.flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`;
    if (typeof value === "string") return [`${head}\r\n\r\n${value}\r\n`];
    const type = value.type?.replace(/[\r\n]/g, "") || "application/octet-stream";
    return [`${head}; filename=${quoted(value.name ?? "blob")}\r\nContent-Type: ${type}\r\n\r\n`, value, "\r\n"];
  });
  return { type: `multipart/form-data; boundary=${boundary}`, parts: [...parts, `--${boundary}--\r\n`] };
}

/** Escapes a name as the HTML standard's form encoding does. */
function quoted(name: string): string {
  return `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
}
