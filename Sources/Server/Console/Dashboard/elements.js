// What every panel is built from.

export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const moment = (time) =>
  new Date(time).toLocaleString("en-GB", {day: "numeric", month: "short", hour: "2-digit", minute: "2-digit"});

export function percent(part, whole) {
  return part > 0 && part < whole / 1000 ? "<0.1%" : `${+(100 * part / Math.max(1, whole)).toFixed(1)}%`;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== undefined && child !== null && child !== false);

/**
 * Makes an element. Strings become text nodes, so nothing that a client wrote is ever parsed as markup.
 * @param {string} spec A tag and its classes, as in "span.dim".
 */
export function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
export const note = (text) => make("p.dim", text);

/** A cure has the policy's keys between backticks. */
export const withCode = (text) => (text || "").split("`").map((part, index) => (index % 2 ? make("code", part) : part));

export function button(spec, label, action) {
  const element = make(spec, label);
  element.type = "button";
  element.addEventListener("click", action);
  return element;
}

export function table(spec, rows, headings) {
  const head = headings && make("thead", make("tr", headings.map((text) => make("th", text))));
  return make(spec, head, make("tbody", rows.map((cells) => make("tr", cells.map((cell) => make("td", cell))))));
}

export function block(tone, side, share) {
  const element = make(`i.${tone}`);
  element.style[side] = `${100 * share}%`;
  return element;
}

/** @param {Array<[string, number]>} parts Each a tone and its amount. */
export function bar(parts, whole) {
  return make("div.bar", parts.filter((part) => part[1] > 0).map(([tone, value]) => block(tone, "width", value / whole)));
}

/** Calls the admin API: by `method` with a body, and otherwise by GET. Throws what it says is wrong. */
export async function request(path, body, method = "POST") {
  // A reading that never ends would leave earlier figures on the page.
  const sending = body ? {method, headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)} : {signal: AbortSignal.timeout(60000)};
  // Built from the origin, since a page opened with a password in its address may not fetch relative to that.
  const response = await fetch(new URL(path, location.origin + location.pathname), sending);
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), {status: response.status});
  return reply;
}
