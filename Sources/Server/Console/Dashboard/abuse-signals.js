// What each signal means, what is done about it, and what keeps it from being seen.
import {count, make, moment, note, withCode} from "./elements.js";

export const SIGNALS = {
  shared_key: "Many installs under one key",
  crowded_network: "A surge from one network",
  many_keys: "A phone with too many keys",
  many_networks: "One install on many networks",
  many_users: "One install with many users",
  reported: "Reported by your API",
};
const NEEDS_HISTORY = ["shared_key", "crowded_network"];

/** A replica of a later release may know more signals. */
export const titleOf = (signal) => SIGNALS[signal] ?? signal;

export function listed(names) {
  return names.length > 3 ? `${names.slice(0, 3).join(", ")} and ${count(names.length - 3)} more` : names.join(", ");
}

/** @returns {{acts: boolean, text: string}} What the policy does with an install that has the signal. */
export function response(signal, overview) {
  const naming = overview.routes.filter((route) => [...route.deny, ...route.step_up].includes(signal));
  const doing = (action) => naming.filter((route) => route.is_enforced && route[action].includes(signal)).map((route) => route.route);
  const parts = [["denied on", doing("deny")], ["step-up on", doing("step_up")]].filter(([, routes]) => routes.length);
  const idle = naming.filter((route) => !route.is_enforced).map((route) => route.route);
  const text = [...parts, ["not fully enforced on", idle]].filter(([, routes]) => routes.length).map(([words, routes]) => `${words} ${listed(routes)}`);
  return {acts: parts.length > 0, text: text.join("; ") || "no route acts on it"};
}

/** What keeps surges from being seen, if anything. */
function missingHistory(overview) {
  const platforms = Object.entries(overview.surges_seen_from).filter(([platform]) => platform !== "debug");
  if (!platforms.length) return "No phone has enrolled with evidence yet. Surges under a factory key or from a network show after two days of enrolments.";
  const young = platforms.filter(([, from]) => Date.parse(from) > Date.now()).sort();
  return young.length > 0 && "There is too little history to see a surge under a factory key or from a network: "
    + `${young.map(([platform, from]) => `${platform} until ${moment(from)}`).join(", ")}.`;
}

function hiddenAddresses(overview) {
  const all = overview.hours.reduce((sum, hour) => sum + hour.installs, 0);
  const only = overview.busiest.find((row) => row.link.kind === "network" && row.installs >= Math.max(20, all * 0.3) && row.share > 0.95);
  if (overview.without_network) return `${count(overview.without_network)} of the last day's enrolments have no known network. List your load balancer in \`trusted_proxies\`.`;
  return only && `Nearly every ${only.platform} install seems to come from ${only.link.value}. If that is your load balancer, list it in \`trusted_proxies\`.`;
}

/** Each reason why having no finding, or having one, is not the end of the matter. */
export function gaps(overview) {
  if (!overview.signals.length) return ["The policy turns `signals` off, so no abuse is looked for. Blocks still hold."];
  const off = Object.keys(SIGNALS).filter((signal) => !overview.signals.includes(signal));
  const ignored = overview.signals.filter((signal) => overview.open[signal] && !response(signal, overview).acts);
  const quoted = (signals) => signals.map((signal) => `\`${signal}\``).join(", ");
  const isIdle = !overview.signals.some((signal) => response(signal, overview).acts);
  return [
    isIdle ? "No enforced route has `on_signal`, so installs with a signal reach your API until they are blocked or revoked."
      : ignored.length > 0 && `No enforced route acts on ${quoted(ignored)}, so those installs reach your API until they are blocked or revoked.`,
    off.length > 0 && `The policy turns off ${quoted(off)}.`,
    NEEDS_HISTORY.some((signal) => overview.signals.includes(signal)) && missingHistory(overview), hiddenAddresses(overview),
  ].filter(Boolean);
}

export const warning = (text) => make("p.warning", withCode(text));

export function coverage(overview) {
  return Object.keys(SIGNALS).map((signal) => {
    const {acts, text} = response(signal, overview);
    const isOn = overview.signals.includes(signal);
    const waits = NEEDS_HISTORY.includes(signal) && missingHistory(overview);
    const tone = !isOn ? "answered" : acts && !waits ? "verified" : "unverified";
    return make("div.signal", make(`code.key.${tone}`, signal), note(isOn ? `${text}${waits ? "; needs history" : ""}` : "turned off"));
  });
}
