import { UnavailableError } from "./errors.js";
import type { AttestGateOptions } from "./options.js";
import { within } from "./timing.js";

interface Turnstile {
  render(container: HTMLElement, parameters: Record<string, unknown>): string | undefined;
  remove(widget: string): void;
}

const SCRIPT = "https://challenges.cloudflare.com/turnstile/v0/api.js?render=explicit";
const LOAD_LIMIT_MS = 10_000;

let loading: Promise<Turnstile> | undefined;

function loaded(): Turnstile | undefined {
  const found = (globalThis as { turnstile?: Partial<Turnstile> }).turnstile;
  // An element with the id "turnstile" is a global of that name too.
  return typeof found?.render === "function" ? (found as Turnstile) : undefined;
}

async function load(url: string): Promise<Turnstile> {
  const script = document.createElement("script");
  try {
    await within(LOAD_LIMIT_MS, () => {
      return new Promise((resolve, reject) => {
        script.onload = resolve;
        script.onerror = reject;
        script.src = url;
        document.head.append(script);
      });
    });
  } catch {
    // A blocker may also answer with an empty script, so all that counts is whether Turnstile is there.
  }
  const turnstile = loaded();
  if (turnstile) return turnstile;
  script.remove();
  loading = undefined;
  throw new UnavailableError("widget_blocked");
}

/** Runs a Turnstile widget, which shows itself only if it needs a click. Its script is loaded at the first call. */
export async function widgetToken(options: AttestGateOptions, cData: string, signal: AbortSignal): Promise<string> {
  if (!loaded()) loading ??= load(options.widgetScript ?? SCRIPT);
  const turnstile = loaded() ?? (await loading);
  signal.throwIfAborted();
  const box = document.createElement("div");
  if (!options.widgetContainer) box.style.cssText = "position:fixed;right:16px;bottom:16px;z-index:2147483647";
  (options.widgetContainer ?? document.body ?? document.documentElement).append(box);
  let widget: string | undefined;
  try {
    return await new Promise<string>((resolve, reject) => {
      const fail = (reason: string): boolean => {
        reject(new UnavailableError(reason));
        // Tells Turnstile that the error is handled.
        return true;
      };
      signal.addEventListener("abort", () => fail("timeout"));
      widget = turnstile?.render(box, {
        sitekey: options.siteKey,
        cData,
        appearance: "interaction-only",
        retry: "never",
        "response-field": false,
        callback: resolve,
        "error-callback": (code: unknown) => fail(`turnstile_${Number(code) || 0}`),
        "timeout-callback": () => fail("timeout"),
        "unsupported-callback": () => fail("unsupported"),
      });
    });
  } finally {
    if (widget) turnstile?.remove(widget);
    box.remove();
  }
}
