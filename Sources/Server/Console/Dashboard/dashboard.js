"use strict";

const OUTCOMES = ["verified", "caller", "public", "answered", "unverified", "refused"];
const TONES = ["verified", "public", "unverified", "answered"];
// These happen after a request has been judged, or whatever its route's mode.
const NOT_JUDGEMENTS = ["upstream_unavailable", "upstream_timeout", "request_timeout", "overloaded"];

const byId = (id) => document.getElementById(id);
const sum = (rows) => rows.reduce((total, row) => total + row.value, 0);
const count = (number) => number.toLocaleString("en");
const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

function percent(part, whole) {
  return part > 0 && part < whole / 1000 ? "<0.1%" : `${+(100 * part / whole).toFixed(1)}%`;
}

// Strings become text nodes, so nothing that a client wrote is ever parsed as markup.
function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child !== undefined && child !== null));
  return element;
}

function button(spec, label, action) {
  const element = make(spec, label);
  element.addEventListener("click", action);
  return element;
}

function table(spec, rows, headings) {
  const head = headings && make("thead", make("tr", headings.map((text) => make("th", text))));
  return make(spec, head, make("tbody", rows.map((cells) => make("tr", cells.map((cell) => make("td", cell))))));
}

function block(tone, side, share) {
  const element = make(`i.${tone}`);
  element.style[side] = `${100 * share}%`;
  return element;
}

const bar = (parts, whole) => make("div.bar", parts.filter((part) => part[1] > 0).map(([tone, value]) => block(tone, "width", value / whole)));
const note = (text) => make("p.dim", text);

// Rows grouped by a name, the largest group first.
function grouped(rows, nameOf) {
  const groups = new Map();
  for (const row of rows) groups.set(nameOf(row), [...(groups.get(nameOf(row)) || []), row]);
  return [...groups].sort((left, right) => sum(right[1]) - sum(left[1]));
}

function versions(rows) {
  const groups = grouped(rows, (row) => `${row.platform} ${row.app_version}`.trim() || "app unknown");
  const shown = groups.slice(0, 4).map(([name, members]) => `${name} (${count(sum(members))})`);
  return make("span.dim", shown.join(", ") + (groups.length > 4 ? ", …" : ""));
}

async function request(path, method = "GET") {
  // Built from the origin, since a page opened with a password in its address may not fetch relative to that.
  const response = await fetch(new URL(path, location.origin + location.pathname), {method});
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function health(metric) {
  const lamp = (isGood, text) => make(`span.key.${isGood ? "verified" : "refused"}`, text);
  const isStoreUp = sum(metric("store_up")) > 0;
  return [
    lamp(isStoreUp, isStoreUp ? "store up" : "store down"),
    ...metric("upstream_addresses_up").map((row) => lamp(row.value > 0, `upstream ${row.upstream} ${row.value ? "up" : "down"}`)),
    ...metric("vendor_up").filter((row) => !row.value).map((row) => lamp(false, `${row.vendor} down`)),
    sum(metric("last_reload_failed")) ? lamp(false, "the last reload failed") : null,
  ];
}

function totals(requests) {
  return OUTCOMES.map((outcome) => make(
    "div", make(`span.dim.key.${outcome}`, outcome), make("b", count(sum(requests.filter((row) => row.outcome === outcome))))));
}

function traffic(timeline) {
  const stride = Math.ceil(timeline.length / 120);
  const points = timeline.filter((_, index) => (timeline.length - 1 - index) % stride === 0);
  const rates = points.slice(1).map((point, index) => OUTCOMES.map((outcome) =>
    1000 * ((point[outcome] || 0) - (points[index][outcome] || 0)) / Math.max(1, point.time - points[index].time)));
  const peak = Math.max(0, ...rates.map((rate) => rate.reduce((left, right) => left + right)));
  if (!peak) return note("No traffic yet.");
  const columns = rates.map((rate, index) => {
    const column = make("div", rate.map((value, which) => block(OUTCOMES[which], "height", value / peak)));
    column.title = `${clock(points[index + 1].time)}\n${rate.map((value, which) => `${OUTCOMES[which]} ${value.toFixed(1)}/s`).join("\n")}`;
    return column;
  });
  const padding = Array.from({length: Math.max(0, 40 - columns.length)}, () => make("div"));
  const span = `${clock(points[0].time)} to ${clock(points[points.length - 1].time)}`;
  return [make("div.columns", padding, columns), make("div.axis.dim", make("span", `peak ${count(Math.ceil(peak))}/s`), make("span", span))];
}

// Who the route's traffic comes from, once any caller has used it.
function senders(rows, callerRows) {
  if (!callerRows.length) return null;
  const apps = ["apps", rows.filter((row) => row.outcome === "verified")];
  const shares = [apps, ...grouped(callerRows, (row) => row.caller)].map(([name, members]) => `${name} ${percent(sum(members), sum(rows))}`);
  return make("p.dim.senders", shares.join(" · "));
}

function route(settings, rows, callerRows) {
  const total = sum(rows);
  const failed = rows.filter((row) => row.code && !NOT_JUDGEMENTS.includes(row.code));
  const verb = settings.mode === "enforce" ? "refuses" : "enforcing would refuse";
  const headline = !total ? "no traffic" : settings.proof === "none" ? "public" : `${verb} ${percent(sum(failed), total)}`;
  const demands = settings.proof === "none" ? "" : ` ${settings.mode} · ${settings.proof} · ${settings.tier}`;
  const share = (outcome) => [outcome, sum(rows.filter((row) => row.outcome === outcome))];
  const reasons = grouped(failed, (row) => `${row.code}: ${row.reason}`).slice(0, 6)
    .map(([name, members]) => [make("code", name), versions(members), percent(sum(members), total)]);
  return make(
    "div.route",
    make("div.split", make("span", make("b", settings.name), make("span.dim", demands)),
      make("span", make("b", headline), make("span.dim", total ? ` of ${count(total)}` : ""))),
    total ? bar(OUTCOMES.map(share), total) : null, senders(rows, callerRows), table("table.counts", reasons));
}

function routes(all, requests, callerRequests) {
  const own = [...new Set(requests.map((row) => row.route))].filter((name) => /^\/(attest\/v1\/(enroll|session)|apple\/attest)$/.test(name));
  const endpoints = own.sort().map((name) => ({name, mode: "enforce", proof: "endpoint", tier: "any tier"}));
  const on = (settings, rows) => rows.filter((row) => row.route === settings.name);
  return [...all, ...endpoints].map((settings) => route(settings, on(settings, requests), on(settings, callerRequests)));
}

function candidate(overview, metric) {
  if (!overview.has_candidate) return note("None is loaded. Start with `serve --candidate FILE` to try a policy on live traffic.");
  const [differences, judged] = [metric("candidate_differences_total"), sum(metric("candidate_requests_total"))];
  const rows = grouped(differences, (row) => JSON.stringify([row.route, row.live, row.candidate, row.code, row.reason])).slice(0, 8)
    .map(([, members]) => {
      const first = members[0];
      const why = first.code ? `${first.code}: ${first.reason}` : "the live policy did not check this";
      return [[make("b", first.route), ` ${first.live} → ${first.candidate} `, make("code", why), make("br"), versions(members)], count(sum(members))];
    });
  return [make("p", `Differs on ${count(sum(differences))} of ${count(judged)} requests.`), table("table.counts", rows)];
}

function tiers(overview) {
  const platforms = Object.entries(overview.fleet ? overview.fleet.tiers : {});
  return !platforms.length ? note("No installs yet.") : platforms.map(([platform, counts]) => {
    const total = Object.values(counts).reduce((left, right) => left + right);
    const present = [...overview.tiers, "none"].map((name, index) => [name === "none" ? "refused" : TONES[index % TONES.length], counts[name], name])
      .filter((part) => part[1]);
    const legend = present.map(([tone, value, name]) => make(`span.dim.key.${tone}`, `${name} ${percent(value, total)}`));
    return make("div", make("div.split", make("span", `${platform} (${count(total)})`), make("span.legend", legend)), bar(present, total));
  });
}

function fraud(overview) {
  const values = Object.entries(overview.fleet ? overview.fleet.fraud_metric : {}).map(([keys, value]) => ({keys: +keys, value}));
  if (!values.length) return note("No receipt has been refreshed. Set `fraud_metric` for the app to get this.");
  const bins = [[0, 1, "0–1"], [2, 2, "2"], [3, 3, "3"], [4, 5, "4–5"], [6, 10, "6–10"], [11, 25, "11–25"], [26, Infinity, "26+"]]
    .map(([low, high, name]) => ({low, name, value: sum(values.filter((row) => row.keys >= low && row.keys <= high))}));
  const peak = Math.max(...bins.map((bin) => bin.value));
  return [
    make("div.columns.short", bins.map((bin) => make("div", block(bin.low > overview.fraud_threshold ? "refused" : "public", "height", bin.value / peak)))),
    make("div.axis.even.dim", bins.map((bin) => make("span", bin.name, make("br"), make("b", count(bin.value))))),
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

const fill = (id, content) => byId(id).replaceChildren(...[content].flat().filter(Boolean));

async function showOverview() {
  const overview = await request("api/overview");
  const metric = (name) => overview.metrics[`attestgate_${name}`] || [];
  fill("health", health(metric));
  fill("totals", totals(metric("requests_total")));
  fill("traffic", traffic(overview.timeline));
  fill("routes", routes(overview.routes, metric("requests_total"), metric("caller_requests_total")));
  fill("candidate", candidate(overview, metric));
  fill("tiers", tiers(overview));
  fill("fraud", fraud(overview));
  fill("quota", quota(overview, metric));
  const scope = overview.fleet && !overview.fleet.is_complete ? `fleet, a sample of ${count(overview.fleet.installs)} installs` : "fleet";
  for (const label of document.querySelectorAll(".sample")) label.textContent = scope;
}

async function showRefusals() {
  const query = byId("query").value.trim();
  const {refusals} = await request(`api/refusals?q=${encodeURIComponent(query)}`);
  if (query !== byId("query").value.trim()) return;
  const rows = refusals.map((refusal) => [
    make("span.dim", clock(refusal.time)), make("code", refusal.request_id), make("code", `${refusal.method} ${refusal.path}`),
    [make(`b.key.${refusal.outcome}`, refusal.code), refusal.outcome === "unverified" ? " (let through) " : " ", make("span.dim", refusal.detail)],
    refusal.install ? button("button.link", `${refusal.install.slice(0, 10)}…`, () => showInstall(refusal.install)) : "",
  ]);
  fill("refusals", rows.length ? table("table", rows, ["time", "request id", "request", "why", "install"]) : note("Nothing found."));
}

async function showInstall(id, action) {
  const dialog = byId("install");
  const path = `api/installs/${encodeURIComponent(id)}`;
  const close = button("button", "Close", () => dialog.close());
  try {
    if (action) await request(`${path}/${action}`, "POST");
    const story = await request(path);
    const part = (title, rows) => rows.length ? [make("h3", title), table("table", rows)] : [];
    const pairs = (object) => Object.entries(object).map(([name, value]) => [name, [value].flat().join(", ")]);
    const revoke = button("button.danger", "Revoke", () => {
      revoke.replaceWith(button("button.danger", "Revoke for good, on every replica", () => showInstall(id, "revoke")));
    });
    fill("install", [
      make("h2", "Install ", make("code", story.id), make("small", "fleet")),
      table("table", pairs(story).filter(([name]) => name !== "id" && typeof story[name] !== "object")),
      ...part("Why not a higher tier", story.missed_tiers.map((missed) => [missed.tier, missed.why])),
      ...part("Observed conditions that it would fail", story.observed.map((text) => ["", text])),
      ...part("Facts", pairs(story.facts)),
      ...part("Users", story.users.map((user) => [user.last_seen.slice(0, 10), user.id])),
      make("div.split", close, story.revoked_at ? make("b.key.refused", "Revoked") : revoke),
    ]);
  } catch (error) {
    fill("install", [make("h2", "Install ", make("code", id)), make("p", error.message), make("div.split", close)]);
  }
  if (dialog.open) return;
  dialog.showModal();
  dialog.scrollTop = 0;
}

const report = (error) => fill("health", make("span.key.refused", `no answer from the gateway: ${error.message}`));

async function refresh() {
  // Rows must not move while someone is reading or about to click them.
  const isInUse = byId("refusals").matches(":hover, :focus-within") || byId("query").value || !getSelection().isCollapsed;
  await Promise.all([showOverview(), isInUse ? null : showRefusals()]).catch(report);
  setTimeout(refresh, 2000);
}

byId("query").addEventListener("input", () => showRefusals().catch(report));
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  const query = byId("query").value.trim();
  if (/^[\w+/-]{43}=?$/.test(query)) showInstall(query); else showRefusals().catch(report);
});
refresh();
