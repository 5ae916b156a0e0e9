// The panels on health, tiers, the fraud metric and vendors' budgets.
import {link} from "./address.js";
import {bar, block, clock, count, counted, fill, make, moment, note, percent, request, withCode} from "./elements.js";
import {settings} from "./support.js";

const TONES = ["verified", "public", "unverified", "answered"];

const sum = (rows) => rows.reduce((total, row) => total + row.value, 0);

function health(metric) {
  const lamp = (isGood, text) => make(`span.key.${isGood ? "verified" : "refused"}`, text);
  const isStoreUp = sum(metric("store_up")) > 0;
  const daysLeft = (row) => (row.value - Date.now() / 1000) / 86400;
  const findings = sum(metric("findings")) > 0 && counted(sum(metric("findings")), "open finding");
  return [
    findings && lamp(false, settings.maySearch ? link("abuse", {}, findings) : findings),
    lamp(isStoreUp, isStoreUp ? "store up" : "store down"),
    ...metric("upstream_addresses_up").map((row) => lamp(row.value > 0, `upstream ${row.upstream} ${row.value ? "up" : "down"}`)),
    ...metric("vendor_up").filter((row) => !row.value).map((row) => lamp(false, `${row.vendor} down`)),
    ...metric("certificate_expiry_timestamp_seconds").filter((row) => daysLeft(row) < 14)
      .map((row) => lamp(false, `${row.use} certificate ${daysLeft(row) < 0 ? "ended" : "ends"} ${moment(row.value * 1000)}`)),
    sum(metric("last_reload_failed")) ? lamp(false, "the last reload failed") : null,
  ];
}

function tiers(overview) {
  const platforms = Object.entries(overview.fleet ? overview.fleet.tiers : {});
  return !platforms.length ? note(overview.fleet ? "No installs yet." : "The installs cannot be read.") : platforms.map(([platform, counts]) => {
    const total = Object.values(counts).reduce((left, right) => left + right);
    const present = [...overview.tiers, "none"].map((name, index) => [name === "none" ? "refused" : TONES[index % TONES.length], counts[name], name])
      .filter((part) => part[1]);
    const legend = present.map(([tone, value, name]) => make(`span.dim.key.${tone}`, `${name} ${percent(value, total)}`));
    return make("div", make("div.split", make("span", `${platform} (${count(total)})`), make("span.legend", legend)), bar(present, total));
  });
}

function fraud(overview) {
  if (!overview.fleet) return note("The installs cannot be read.");
  const values = Object.entries(overview.fleet.fraud_metric).map(([keys, value]) => ({keys: +keys, value}));
  if (!values.length) return note(withCode("No receipt has been refreshed. Set `fraud_metric` for the app to get this."));
  const bins = [[0, 1, "0–1"], [2, 2, "2"], [3, 3, "3"], [4, 5, "4–5"], [6, 10, "6–10"], [11, 25, "11–25"], [26, Infinity, "26+"]]
    .map(([low, high, name]) => ({low, name, value: sum(values.filter((row) => row.keys >= low && row.keys <= high))}));
  const peak = Math.max(...bins.map((bin) => bin.value));
  return [
    make("div.columns.short", bins.map((bin) => make("div", block(bin.low > overview.fraud_threshold ? "refused" : "public", "height", bin.value / peak)))),
    make("div.axis.dim", bins.map((bin) => make("span", bin.name, make("br"), make("b", count(bin.value))))),
    note("Installs, by keys attested on their device in 30 days."),
  ];
}

function quota(overview, metric) {
  const budgetsAt = (vendor, name) => metric(`${name}_budget`).map((budget) => {
    const spent = metric(`${name}_spent`).find((row) => row.app === budget.app);
    const left = spent ? budget.value - spent.value : 0;
    return make("div", make("div.split", make("span", `${budget.app} at ${vendor}`), make("b", spent ? `${count(left)} of ${count(budget.value)}` : "unknown")),
      bar([[left * 5 > budget.value ? "verified" : "refused", left]], budget.value));
  });
  const budgets = [...budgetsAt("Google", "decodes"), ...budgetsAt("Turnstile", "turnstile_checks")];
  return budgets.length ? [...budgets, note(`Resets at ${clock(overview.quota_resets_at)}.`)] : note("No app calls Google or Turnstile.");
}

/**
 * Draws the panels.
 * @returns {Promise<string[]>} The names of the policy's tiers.
 */
export async function showFleet() {
  const overview = await request("api/overview").catch((error) => {
    fill("health", make("span.key.refused", "health unknown"));
    for (const id of ["tiers", "fraud", "quota"]) fill(id, note("The figures cannot be read."));
    throw error;
  });
  const metric = (name) => overview.metrics[`attestgate_${name}`] || [];
  fill("health", health(metric));
  fill("tiers", tiers(overview));
  fill("fraud", fraud(overview));
  fill("quota", quota(overview, metric));
  const scope = overview.fleet && !overview.fleet.is_complete ? `a sample of ${count(overview.fleet.installs)} installs` : "";
  for (const label of document.querySelectorAll(".sample")) label.textContent = scope;
  return overview.tiers.filter((name) => name !== "debug" && name !== "unproven");
}
