// The Abuse tab: what is going on, what is watched for, and what is blocked.
import {address, link, queryText} from "./address.js";
import {showBlockForm, showLiftForm} from "./abuse-blocks.js";
import {chart} from "./abuse-chart.js";
import {findingPage, showDismissForm, stateOf, usersOf} from "./abuse-finding.js";
import {blockTable, findingLink, kindOf, records, searchFor} from "./abuse-links.js";
import {coverage, gaps, warning} from "./abuse-signals.js";
import {bar, count, counted, fill, make, moment, note, percent, request} from "./elements.js";

const PAGE = 20;
const SHORT_LIST = 5;

function findingTable(findings, overview, blocks) {
  const rows = findings.map((finding) => [
    [make("b", findingLink(finding)), make("p.dim", `${kindOf(finding)} `, searchFor(finding.link), finding.label && ` · ${finding.label}`)],
    [make("b", count(finding.installs)), bar([["refused", finding.installs]], findings[0].installs)], usersOf(finding), count(finding.requests),
    moment(finding.first_seen), moment(finding.last_seen), stateOf(finding, overview, blocks),
  ]);
  return records("findings", rows, ["", "installs", "users", "requests", "began", "last seen", "what is done"]);
}

async function findingList({signal, skip}, overview, blocks) {
  const {findings, total} = await request(`api/findings${queryText({limit: PAGE, skip, signal})}`);
  const open = Object.entries(overview.open).sort();
  const all = open.reduce((sum, [, number]) => sum + number, 0);
  const doubts = gaps(overview);
  const title = all ? counted(all, "open finding") : !overview.signals.length ? "Signals are off" : `No finding is open${doubts.length ? ", but not all is covered" : ""}`;
  const choice = (name, text) => Object.assign(link("abuse", {signal: name}, text), {ariaCurrent: String(name === signal)});
  const before = Number(skip ?? 0);
  return make(
    "section.wide",
    make("div.split.headline", make(`h2.key.${all ? "refused" : doubts.length ? "unverified" : "verified"}`, title),
      (open.length > 1 || signal) && make("div.choices", choice(undefined, "all"), open.map(([name, number]) => choice(name, `${name} ${count(number)}`)))),
    doubts.map(warning), findings.length > 0 && findingTable(findings, overview, blocks),
    !all && !doubts.length && note("Signals show what installs share. An attacker with many real phones on many networks raises none."),
    (total > PAGE || before > 0) && make(
      "p.legend", make("span.dim", `Largest first, from ${count(before + 1)} of ${count(total)}`),
      before > 0 && link("abuse", {signal, skip: Math.max(0, before - PAGE)}, "Larger"), before + PAGE < total && link("abuse", {signal, skip: before + PAGE}, "Smaller")));
}

function busiest(title, kind, overview) {
  const rows = overview.busiest.filter((row) => row.link.kind === kind).map((row) => [
    searchFor(row.link), row.platform, count(row.installs), [percent(row.share, 1), bar([["public", row.share]], 1)],
    typeof row.past_share === "number" ? percent(row.past_share, 1) : "unknown",
  ]);
  return make(
    "section.half", make("h2", title, make("small", "of the last day's new installs")),
    rows.length ? records("busiest", rows, ["", "platform", "installs", "share", "before, at most"]) : note("No two new installs share one."));
}

function blockList(blocks, shown, more) {
  return make("section.wide", make("div.split", make("h2", "Blocks", make("small", `${count(blocks.length)} in force`)), more), shown.length ? blockTable(shown)
    : note(blocks.length ? "No such block is in force." : "Make one from a finding, or search the Support tab for an address or an attestation key."));
}

async function page(query) {
  const [overview, {blocks}] = await Promise.all([request("api/abuse"), request("api/blocks")]);
  if (query.finding) return findingPage(query, overview, blocks);
  const toAll = link("abuse", {blocks: "all"}, "All blocks");
  if (query.blocks === "all") return blockList(blocks, blocks, link("abuse", {}, "All findings"));
  if (query.blocks) return blockList(blocks, blocks.filter((block) => block.id === query.blocks), toAll);
  const hours = overview.hours.map(({start, installs, suspected}) => ({start, marked: suspected, others: installs - suspected}));
  return [
    await findingList(query, overview, blocks),
    make("section.most", make("h2", "New installs", make("small", "in the last day, across the fleet")), chart(hours, {marked: "suspected", others: "others"})),
    make("section.third", make("h2", "Signals", make("small", "and what routes do about them")), coverage(overview)),
    blockList(blocks, blocks.slice(0, SHORT_LIST), blocks.length > SHORT_LIST && toAll),
    busiest("Busiest attestation keys", "attestation_key", overview), busiest("Busiest networks", "network", overview),
  ];
}

const placeOf = ({finding, cursor, blocks, signal, skip}) => queryText({finding, cursor, blocks, signal, skip});
let drawn;

export async function showAbuse(query) {
  const place = placeOf(query);
  const draw = (content) => {
    if (place !== placeOf(address().query)) return;
    fill("abuse-view", content);
    if (place !== drawn) scrollTo(0, 0);
    drawn = place;
  };
  try {
    draw(await page(query));
  } catch (error) {
    // Earlier figures would pass for present ones.
    draw(make("section.wide", make("div.headline", make("h2.key.refused", "Findings cannot be read")), make("p", "An attack may be going on. The page keeps trying.")));
    throw error;
  }
}

/** Opens the form that the address names, over any view. Gives nothing if it names none. */
export function openAbuseForm(query) {
  return query.block ? showBlockForm(query) : query.unblock ? showLiftForm(query.unblock) : query.dismiss && showDismissForm(query.dismiss);
}
