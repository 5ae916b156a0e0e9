// The first screen: whom each route refuses, or would if it were enforced.
import {address, link, queryText} from "./address.js";
import {breakdowns, searchLink} from "./breakdowns.js";
import {bar, block, byId, count, counted, fill, make, moment, note, percent, request, table, withCode} from "./elements.js";

const CLIENTS = [["installs", "install"], ["others", "other client"]];

// The routes whose details are open stay so when the figures are drawn again.
const opened = new Set();

const isEnforced = (route) => (route.mode || "enforce") === "enforce";
const isPartlyEnforced = (route) => !isEnforced(route) && route.mode !== "observe";
const toneOf = (route) => (isEnforced(route) ? "refused" : "unverified");
const verbOf = (route) => (isEnforced(route) ? "refuses" : isPartlyEnforced(route) ? `enforced for ${route.mode}; in full it would refuse` : "enforcing would refuse");

/** Every step of the report's time, with the points that fall on it. */
function steps(report, seconds, points) {
  const start = Math.floor(Date.parse(report.since) / 1000 / seconds);
  const all = Array.from({length: Math.floor(Date.parse(report.until) / 1000 / seconds) - start + 1},
    (_, index) => ({time: (start + index) * seconds * 1000, points: []}));
  for (const point of points) all[Math.floor(Date.parse(point.time) / 1000 / seconds) - start]?.points.push(point);
  return all;
}

function traffic(report) {
  const points = report.routes.flatMap((route) => route.trend.map((point) => ({...point, tone: toneOf(route)})));
  const columns = steps(report, report.trend_step_seconds, points).map((step) => {
    const total = (value) => step.points.reduce((sum, point) => sum + value(point), 0);
    const refusedIn = (tone) => total((point) => (point.tone === tone ? point.requests_refused : 0));
    const passed = total((point) => point.requests - point.requests_refused);
    return {time: step.time, all: total((point) => point.requests), parts: [["verified", passed], ["unverified", refusedIn("unverified")], ["refused", refusedIn("refused")]]};
  });
  const peak = Math.max(0, ...columns.map((column) => column.all));
  if (!peak) return note("No traffic in this time.");
  // The figures do not say which of a partly enforced route's failures were refused.
  const isMixed = report.routes.some(isPartlyEnforced);
  const names = {verified: "passed", unverified: isMixed ? "refused or would be" : "would be refused", refused: isMixed ? "refused on enforced routes" : "refused"};
  const legend = Object.entries(names).map(([tone, name], index) =>
    make(`span.dim.key.${tone}`, `${name} ${count(columns.reduce((sum, column) => sum + column.parts[index][1], 0))}`));
  return [
    make("div.columns", columns.map((column) => {
      const element = make("div", column.parts.map(([tone, value]) => block(tone, "height", value / peak)));
      element.title = [moment(column.time), ...column.parts.map(([tone, value]) => `${names[tone]} ${count(value)}`)].join("\n");
      return element;
    })),
    make("div.split", make("span.legend", legend), make("span.dim", `since ${moment(report.since)}, in steps of ${report.trend_step_seconds / 60} min`)),
  ];
}

function shares(figures, tone) {
  return CLIENTS.map(([name, words]) => {
    const [all, refused] = [figures[name], figures[`${name}_refused`]];
    if (!all) return make("div.share", make("b.dim", "–"), make("span.dim", `no ${words}s`));
    const recovers = name === "installs" && figures.installs_locked_out !== refused;
    return make(
      "div.share", make("b", percent(refused, all)), make("span.dim", `of ${counted(all, words)}`),
      bar([[tone, refused], ["verified", all - refused]], all),
      recovers && make("span.dim", `${percent(figures.installs_locked_out, all)} stay locked out; the rest recover`));
  });
}

function trend(report, route) {
  const columns = steps(report, report.client_trend_step_seconds, route.client_trend).map(({time, points: [point]}) => {
    const share = point?.clients ? point.clients_refused / point.clients : 0;
    return {time, point, share};
  });
  const peak = Math.max(0.05, ...columns.map((column) => column.share));
  return make("div.share", make("div.columns.tiny", columns.map(({time, point, share}) => {
    const element = make("div", point && block(share ? toneOf(route) : "verified", "height", Math.max(0.04, share / peak)));
    element.title = `${moment(time)}\n${point ? `${percent(point.clients_refused, point.clients)} of ${count(point.clients)} clients` : "no traffic"}`;
    return element;
  })), make("span.dim", `share of clients, by the ${report.client_trend_step_seconds > 3600 ? "day" : "hour"}`));
}

const causeOf = ({code, reason, subreason}) => `${code}: ${reason}${subreason ? ` (${subreason})` : ""}`;

/** With `route`, each leads to its refusals there. */
function reasons(list, route) {
  return table("table.reasons", list.map((entry) => {
    // The log has what was asked of these installs, and not that they cannot give it.
    const search = {route, code: entry.code, reason: entry.reason === "unavailable" ? "" : entry.reason, subreason: entry.subreason};
    const name = make("code", causeOf(entry));
    return [route ? searchLink(search, name) : name, counted(entry.clients, "client"), make("span.dim", withCode(entry.cure))];
  }));
}

function candidate(route) {
  const judged = route.candidate;
  if (!judged?.requests && !judged?.requests_unchecked) return null;
  const known = new Set(route.reasons.map(causeOf));
  const added = judged.reasons.filter((reason) => !known.has(causeOf(reason)));
  const isSame = !added.length && judged.reasons.length === known.size
    && ["clients_refused", "installs_locked_out"].every((name) => judged[name] === route[name]);
  const unchecked = judged.requests_unchecked > 0 && note(`It could not judge ${count(judged.requests_unchecked)} requests.`);
  if (!judged.requests) return make("div.candidate", make("span.key.unverified", "The candidate judged none of its requests."));
  if (isSame) return make("div.candidate", note(`The candidate policy agrees${unchecked ? " on what it judged" : ""}.`), unchecked);
  return make(
    "div.candidate", make("div.figures", make("div", "The candidate would refuse", unchecked), shares(judged, "unverified"), make("div")),
    reasons(added.slice(0, 3)));
}

function details(route) {
  const {route: chosen, hours} = address().query;
  const summary = `${percent(route.requests_refused, route.requests)} of ${count(route.requests)} requests`;
  const error = route.clients_error > 0.005 ? `, clients to within about ${percent(route.clients_error, 1)}` : "";
  const element = make(
    "details", make("summary", "Who is locked out ", make("span.dim", `by model, system, app and more · ${summary}${error}`)),
    route.reasons.length > 3 && reasons(route.reasons.slice(3), route.route), breakdowns(route, chosen, route.route),
    route.candidate?.requests_refused > 0 && make("div.candidate", "Under the candidate", breakdowns(route.candidate, chosen)),
    make("p", chosen ? link("impact", {hours}, "All routes") : link("impact", {route: route.route, hours}, "This route alone, with every row")));
  element.open = Boolean(chosen) || opened.has(route.route);
  element.addEventListener("toggle", () => (element.open ? opened.add(route.route) : opened.delete(route.route)));
  return element;
}

// Who the route's requests come from, once any caller has used it.
function senders(route) {
  if (!route.callers.length) return null;
  const fromApps = route.platforms.reduce((sum, row) => sum + row.requests, 0);
  const parts = [{name: "apps", requests: fromApps}, ...route.callers].map((row) => `${row.name} ${percent(row.requests, route.requests)}`);
  return note(parts.join(" · "));
}

function row(report, route) {
  const demands = route.mode ? `${route.mode} · ${route.proof} · ${route.tier}` : "always enforced";
  const verdict = make(`span.key.${route.requests_refused ? toneOf(route) : "verified"}`, `${verbOf(route)}${route.requests_refused ? "" : " nobody"}`);
  return make(
    "div.route",
    make("div.figures", make("div", make("b.name", route.route), note(demands), verdict), shares(route, toneOf(route)), trend(report, route)),
    senders(route), reasons(route.reasons.slice(0, 3), route.route), candidate(route), details(route));
}

/** What the figures below say nothing of. */
function notJudged(heading, lines) {
  return lines?.length > 0 && make("div.route", make("b.key.unverified", heading), lines.slice(0, 10).map((line) => note(withCode(line))),
    lines.length > 10 && note(`and ${count(lines.length - 10)} more`));
}

export async function showImpact({hours = "24", route: chosen}) {
  byId("hours").value = hours;
  const report = await request(`api/impact${queryText({hours, route: chosen})}`).catch((error) => {
    // Earlier figures would pass for present ones.
    for (const id of ["routes", "traffic"]) fill(id, note("The figures cannot be read."));
    throw error;
  });
  if (hours !== (address().query.hours ?? "24") || chosen !== address().query.route) return;
  const inDoubt = (judged) => (judged ? judged.requests_refused + judged.requests_unchecked : 0);
  const isPublic = (route) => route.proof === "none" && !route.is_limited;
  const hasNews = (route) => (isPublic(route) ? route.requests_refused + inDoubt(route.candidate) : route.requests) > 0;
  const quiet = report.routes.filter((route) => !hasNews(route)).map((route) => `${route.route} (${isPublic(route) ? "public" : "no traffic"})`);
  // The routes that are not enforced yet are the ones in question.
  const shown = report.routes.filter(hasNews).sort((left, right) => isEnforced(left) - isEnforced(right));
  fill(
    "routes", notJudged("Not judged", report.not_judged), notJudged("Not judged by the candidate", report.candidate_not_judged),
    [...shown, ...report.endpoints.filter((endpoint) => chosen || endpoint.requests_refused)].map((route) => row(report, route)),
    quiet.length > 0 && make("div.route", note(quiet.join(", "))));
  fill("traffic", traffic(report));
}
