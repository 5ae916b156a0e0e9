// Whom one route refuses: by app, model and system, and by what the clients with no token seem to be.
import {link} from "./address.js";
import {count, make, note, percent, table} from "./elements.js";
import {settings} from "./support.js";

const SHORT_LIST = 10;

/** A name such as "android 14" is a platform and a version. */
function onPlatform(field) {
  return (name) => {
    const [, platform, version] = name.match(/^(\S+) (.*)$/s) ?? [];
    return platform ? {platform, [field]: version} : {[field]: name};
  };
}

// Each with the search that finds a row's clients.
const BREAKDOWNS = [
  ["models", "model", (model) => ({model})], ["os_versions", "system", onPlatform("os_version")], ["apps", "app", (app) => ({app})],
  ["user_agents", "no token", (kind) => ({user_agent_kind: kind})], ["platforms", "platform", (platform) => ({platform})],
  ["versions", "app version", onPlatform("app_version")], ["tiers", "tier", (tier) => ({tier})], ["callers", "caller", (caller) => ({caller})],
];

/** A link to the Support tab, for those who may open it. */
export const searchLink = (query, content) => (settings.maySearch ? link("support", query, content) : content);

function cells(row, name) {
  const recovers = (row.clients_locked_out ?? row.clients_refused) !== row.clients_refused;
  const refused = make(row.clients_refused ? "b" : "span.dim", `${count(row.clients_refused)} (${percent(row.clients_refused, row.clients)})`);
  return [name, count(row.clients), [refused, recovers && note(`${count(row.clients_locked_out)} locked out`)]];
}

/**
 * @param {Object} figures A route's, or its candidate's.
 * @param {string} [route] The route whose refusals the rows lead to. A candidate's leave no record.
 */
export function breakdowns(figures, isWhole, route) {
  return make("div.breakdowns", BREAKDOWNS.filter(([member]) => figures[member]?.length).map(([member, heading, search]) => {
    const shown = isWhole ? figures[member] : figures[member].slice(0, SHORT_LIST);
    const isSum = (row) => row.name === "other" && ["models", "os_versions"].includes(member);
    const rows = shown.map((row) => cells(row, isSum(row) ? row.name : searchLink({route, ...search(row.name)}, row.name)));
    const hidden = figures[member].slice(shown.length);
    const withRefusals = hidden.filter((row) => row.clients_refused).length;
    return make(
      `div.${member}`, table("table", rows, [heading, "clients", "refused"]),
      hidden.length > 0 && note(`and ${count(hidden.length)} more, ${count(withRefusals)} with refusals`));
  }));
}
