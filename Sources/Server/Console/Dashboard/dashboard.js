// Shows each person the parts that their role allows, and keeps the open one current.
import {rights} from "./abuse-links.js";
import {openAbuseForm, showAbuse} from "./abuse.js";
import {NO_DIALOG, address, amend, go, link} from "./address.js";
import {byId, fill, make, request} from "./elements.js";
import {showFleet} from "./fleet.js";
import {showImpact} from "./impact.js";
import {offerOverride, showReplicas} from "./replicas.js";
import {offerBulkRevocation, openFound, openNamed, settings, showAudit, showRefusals} from "./support.js";

const ROLES = ["viewer", "support", "admin"];
// Each is drawn in the element `NAME-view`, by a `show` that is given the address's query.
const VIEWS = {
  impact: {title: "Impact", role: "viewer", show: showImpact, everyMilliseconds: 10000},
  abuse: {title: "Abuse", role: "support", show: showAbuse, everyMilliseconds: 10000},
  support: {title: "Support", role: "support", show: showRefusals, everyMilliseconds: 3000},
  audit: {title: "Audit log", role: "admin", show: showAudit, everyMilliseconds: 10000},
};

let current = "impact";
let isAdmin = false;
let timer;

const report = (error) => fill("problem", make("span.key.refused", `No answer from the gateway: ${error.message}`));

async function refresh(isAsked) {
  // Rows must not move while someone is reading them or is about to click.
  const isInUse = byId("story").open || !getSelection().isCollapsed || byId("found").matches(":hover, :focus-within")
    || document.querySelector("#abuse-view :is(.findings, .members):is(:hover, :focus-within)");
  const isPaused = !isAsked && Boolean(isInUse);
  document.body.classList.toggle("paused", isPaused && !byId("story").open);
  const fleet = showFleet().then((tiers) => Object.assign(settings, {tiers}));
  await Promise.all([fleet, showReplicas(isAdmin), isPaused || VIEWS[current].show(address().query)]).then(() => isPaused || fill("problem"), report);
  clearTimeout(timer);
  timer = setTimeout(refresh, VIEWS[current].everyMilliseconds);
}

function open(allowed) {
  const {view, query} = address();
  current = allowed.includes(view) ? view : "impact";
  fill("tabs", allowed.map((name) => Object.assign(link(name, {}, VIEWS[name].title), {ariaCurrent: name === current ? "page" : "false"})));
  for (const name of Object.keys(VIEWS)) byId(`${name}-view`).hidden = name !== current;
  byId("query").value = query.q || "";
  if (allowed.includes("support") && !openAbuseForm(query)) openNamed(query);
  refresh(true);
}

async function start() {
  const me = await request("api/me");
  const allowed = Object.keys(VIEWS).filter((name) => ROLES.indexOf(me.role) >= ROLES.indexOf(VIEWS[name].role));
  fill("me", `${me.name} · ${me.role}`);
  isAdmin = rights.mayBlock = me.role === "admin";
  settings.maySearch = allowed.includes("support");
  byId("bulk").hidden = byId("override").hidden = !isAdmin;
  addEventListener("hashchange", () => open(allowed));
  open(allowed);
}

settings.afterChange = () => refresh(true);
byId("hours").addEventListener("change", () => go({hours: byId("hours").value}));
byId("story").addEventListener("close", () => byId("story").open || amend(NO_DIALOG));
byId("bulk").addEventListener("click", offerBulkRevocation);
byId("override").addEventListener("click", offerOverride);
byId("query").addEventListener("input", () => {
  amend({q: byId("query").value.trim()});
  showRefusals().catch(report);
});
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  openFound().catch(report);
});
start().catch(report);
