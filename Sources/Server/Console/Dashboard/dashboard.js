// Shows each person the parts that their role allows, and keeps the open one current.
import {byId, fill, make, request} from "./elements.js";
import {showFleet} from "./fleet.js";
import {showImpact} from "./impact.js";
import {offerOverride, showReplicas} from "./replicas.js";
import {offerBulkRevocation, openFound, settings, showAudit, showRefusals} from "./support.js";

const ROLES = ["viewer", "support", "admin"];
const VIEWS = {
  impact: {role: "viewer", show: showImpact, everyMilliseconds: 10000},
  support: {role: "support", show: showRefusals, everyMilliseconds: 3000},
  audit: {role: "admin", show: showAudit, everyMilliseconds: 10000},
};

let current = "impact";
let isAdmin = false;
let timer;

const report = (error) => fill("problem", make("span.key.refused", `No answer from the gateway: ${error.message}`));

async function refresh(isAsked) {
  // Rows must not move while someone is reading them or is about to click.
  const isInUse = byId("story").open || !getSelection().isCollapsed || byId("found").matches(":hover, :focus-within");
  const fleet = showFleet().then((tiers) => Object.assign(settings, {tiers}));
  await Promise.all([fleet, showReplicas(isAdmin), isAsked || !isInUse ? VIEWS[current].show() : null]).then(() => fill("problem"), report);
  clearTimeout(timer);
  timer = setTimeout(refresh, VIEWS[current].everyMilliseconds);
}

function open(allowed) {
  const asked = location.hash.slice(1);
  current = allowed.includes(asked) ? asked : "impact";
  for (const name of Object.keys(VIEWS)) {
    const link = document.querySelector(`nav a[href="#${name}"]`);
    link.hidden = !allowed.includes(name);
    link.setAttribute("aria-current", name === current ? "page" : "false");
    byId(`${name}-view`).hidden = name !== current;
  }
  refresh(true);
}

async function start() {
  const me = await request("api/me");
  const allowed = Object.keys(VIEWS).filter((name) => ROLES.indexOf(me.role) >= ROLES.indexOf(VIEWS[name].role));
  fill("me", `${me.name} · ${me.role}`);
  isAdmin = me.role === "admin";
  byId("bulk").hidden = byId("override").hidden = !isAdmin;
  addEventListener("hashchange", () => open(allowed));
  open(allowed);
}

settings.afterChange = () => refresh(true);
byId("hours").addEventListener("change", () => refresh(true));
byId("bulk").addEventListener("click", offerBulkRevocation);
byId("override").addEventListener("click", offerOverride);
byId("query").addEventListener("input", () => showRefusals().catch(report));
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  openFound().catch(report);
});
start().catch(report);
