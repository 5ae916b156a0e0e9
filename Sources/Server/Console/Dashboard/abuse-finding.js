// One finding: since when, how large, who belongs to it, and what can be done.
import {dialogLink, link, queryText} from "./address.js";
import {chart} from "./abuse-chart.js";
import {asButton, blockTable, installTable, kindOf, offerBlock, searchFor} from "./abuse-links.js";
import {response, titleOf, warning} from "./abuse-signals.js";
import {bar, byId, count, counted, make, moment, note, request} from "./elements.js";
import {actionForm, field, show} from "./support.js";

const SHORT_LIST = 5;
const path = (id) => `api/findings/${encodeURIComponent(id)}`;

/** A large finding's users are counted in a sample of its installs. */
export const usersOf = (finding) => `${count(finding.users)}${finding.sampled ? "+" : ""}`;

/** What becomes of its installs' requests. */
export function stateOf(finding, overview, blocks) {
  const own = blocks.filter((block) => finding.blocks.includes(block.id));
  const {acts, text} = response(finding.signal, overview);
  if (!own.length) return make(`span.key.${acts ? "unverified" : "refused"}`, text);
  if (own.every((block) => Date.parse(block.since) > Date.parse(finding.first_seen))) return make("span.key.unverified", `partly blocked; ${text}`);
  return overview.unenforced_routes.length ? make("span.key.unverified", "blocked on enforced routes") : make("span.key.verified", "blocked");
}

// The lists that were opened stay so when the page is drawn again.
const opened = new Set();

function mostCommon(title, remark, rows, whole, linkTo) {
  const line = (row) => make("div.ranked", make("div.split", linkTo(row.value), make("span", count(row.installs))), bar([["public", row.installs]], whole));
  const rest = rows.length > SHORT_LIST && make("details", make("summary.dim", `${rows.length - SHORT_LIST} more`), rows.slice(SHORT_LIST).map(line));
  if (rest) {
    rest.open = opened.has(title);
    rest.addEventListener("toggle", () => (rest.open ? opened.add(title) : opened.delete(title)));
  }
  return make("div", make("h2", title, remark && make("small", remark)), rows.length ? rows.slice(0, SHORT_LIST).map(line) : note("None is known."), rest);
}

function heading(finding, overview, blocks) {
  const {kind, value} = finding.link;
  const figure = (text, words) => make("div.share", make("b", text), note(words));
  const stop = kind === "install" ? asButton(dialogLink({install: value}, "Open the install, to revoke it"), "danger") : offerBlock(value, finding.first_seen);
  const own = blocks.filter((block) => finding.blocks.includes(block.id));
  const lead = finding.signal === "reported" ? "label:" : "when it was raised:";
  return make(
    "section.wide", link("abuse", {}, "‹ All findings"),
    make("div.split.headline", make("h2", titleOf(finding.signal), make("small", finding.signal)),
      make("div.actions", asButton(dialogLink({dismiss: finding.id}, "Dismiss as honest")), stop)),
    make("p", make("span.dim", `${kindOf(finding)} `), searchFor(finding.link), finding.detail && [make("span.dim", ` · ${lead} `), make("span.detail", finding.detail)]),
    make("p", stateOf(finding, overview, blocks)),
    make(
      "div.facts", figure(count(finding.installs), finding.installs === 1 ? "install" : "installs"), figure(usersOf(finding), finding.users === 1 ? "user" : "users"),
      figure(count(finding.requests), "requests with the signal"), figure(moment(finding.first_seen), "began"), figure(moment(finding.last_seen), "last seen"),
      figure(moment(finding.ends_at), "ends, if it stays quiet")),
    finding.dropped > 0 && warning(`${counted(finding.dropped, "earlier install")} lost the signal for want of room. A block covers them too.`),
    own.length > 0 && blockTable(own));
}

export async function findingPage({finding: id, cursor}, overview, blocks) {
  const finding = await request(path(id) + queryText({cursor})).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (!finding) {
    return make("section.wide", link("abuse", {}, "‹ All findings"), make("p", "No finding with this id is open. It may have ended, or been dismissed."));
  }
  const sample = finding.sampled ?? finding.installs;
  const ofSample = finding.sampled && `of a sample of ${count(sample)}`;
  const steps = finding.timeline.map(({start, members, others}) => ({start, marked: members, others}));
  const where = finding.link.kind === "network" ? "from this network" : "under this key";
  const first = Number(cursor ?? 0) + 1;
  return [
    heading(finding, overview, blocks),
    steps.length > 0 && make("section.wide", make("h2", `New installs ${where}`), chart(steps, {marked: "in this finding", others: "others"})),
    make(
      "section.wide.common",
      // Only where installs enrolled is kept, which says nothing of a finding on one install.
      finding.link.kind !== "install" && mostCommon(
        "Networks", finding.network_count > 1 && `${count(finding.network_count)} in all`, finding.networks, finding.installs, (value) => searchFor({kind: "network", value})),
      mostCommon("Models", ofSample, finding.models, sample, (model) => link("support", {model}, model)),
      mostCommon("Users", ofSample, finding.top_users, sample, (user) => dialogLink({user}, user))),
    make(
      "section.wide",
      make("div.split", make("h2", "Installs", make("small", `newest first${finding.cursor || cursor ? `, from ${count(first)} of ${count(finding.installs)}` : ""}`)),
        make("span.legend", cursor && link("abuse", {finding: id}, "Newest"), finding.cursor && link("abuse", {finding: id, cursor: finding.cursor}, "Older"))),
      installTable(finding.members)),
  ];
}

export function showDismissForm(id) {
  const fields = [
    make("p", "Its installs lose the signal at once, and no new one gets it there while it stays quiet. This cannot be undone. Blocks stay."),
    field("Keep it quiet for", "input", {name: "for", value: "7d", required: true}),
  ];
  const dismiss = async (values) => {
    await request(`${path(id)}/dismiss`, values);
    byId("story").close();
    location.hash = "#/abuse";
  };
  return show("Dismiss the finding", id, () => ({actions: [], body: actionForm("button", "Dismiss", fields, dismiss)}));
}
