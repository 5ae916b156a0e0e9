// How keys, networks and their installs are shown, on the Abuse tab and on the Support tab.
import {dialogLink, link} from "./address.js";
import {titleOf} from "./abuse-signals.js";
import {count, counted, make, moment, note, table} from "./elements.js";

/** The page sets it. */
export const rights = {mayBlock: false};

export const KINDS = {attestation_key: "attestation key", network: "network", install: "install"};

/** A factory's key is in many honest phones, and a remotely provisioned one in a single phone. */
export const kindOf = (finding) => ({factory: "factory's key", remote: "one phone's key"})[finding.provisioning] ?? KINDS[finding.link.kind];

export const short = ({kind, value}) => (kind === "network" ? value : `${value.slice(0, 10)}…`);
export const searchFor = (shared) => Object.assign(link("support", {q: shared.value}, make("code", short(shared))), {title: shared.value});
export const findingLink = ({id, signal}) => link("abuse", {finding: id}, titleOf(signal));
const networkLink = (value) => value && searchFor({kind: "network", value});

export function asButton(element, ...classes) {
  element.classList.add("button", ...classes);
  return element;
}

export function offerBlock(value, since) {
  return rights.mayBlock ? asButton(dialogLink({block: value, since}, "Preview a block"), "danger") : make("span.dim", "An admin can block it.");
}

/** A table whose cells keep their headings where a narrow screen stacks them. */
export function records(spec, rows, headings) {
  const element = table(`table.records.${spec}`, rows, headings);
  for (const row of element.tBodies[0].rows) for (const cell of row.cells) cell.dataset.label = headings[cell.cellIndex];
  return element;
}

export function installTable(installs) {
  const rows = installs.map((install) => [
    dialogLink({install: install.id}, make("code", short({value: install.id}))), moment(install.enrolled_at), install.model ?? install.platform,
    networkLink(install.network), install.user && dialogLink({user: install.user}, install.user),
    install.revoked_at ? make("span.key.refused", "revoked") : install.tier, install.signals?.length > 0 && make("code", install.signals.join(", ")),
  ]);
  return records("members", rows, ["install", "enrolled", "model", "network", "latest user", "tier", "signals"]);
}

export function blockTable(blocks) {
  const rows = blocks.map((block) => [
    [`${KINDS[block.kind]} `, searchFor(block)], block.since ? `since ${moment(block.since)}` : "at any time", block.until ? moment(block.until) : "it is lifted",
    `${moment(block.created_at)} by ${block.actor}`, rights.mayBlock && dialogLink({unblock: block.id}, "Lift"),
  ]);
  return records("blocks", rows, ["refuses the installs of", "that enrolled", "until", "made", ""]);
}

/** A search's `link`: an attestation key or a network. */
export function linkPanel(found) {
  return found && make(
    "div.shared", make("div.split", make("p", `The ${KINDS[found.kind]} `, make("code", found.value)), offerBlock(found.value)),
    note(`${counted(found.count, "install")} enrolled there since ${moment(found.counted_from)}.`),
    found.findings.map((finding) => make("p.key.refused", findingLink(finding), `, ${counted(finding.installs, "install")}`)),
    found.blocks.length > 0 && [make("h3", "Blocks"), blockTable(found.blocks)],
    found.installs.length > 0 && [
      make("h3", found.count > found.installs.length ? `Its newest ${count(found.installs.length)} installs` : "Its installs"),
      make("div.scrolls", installTable(found.installs)),
    ],
    make("h3", "Recent refusals that name it, or one of its 20 newest installs"));
}

/** The rows that an install's details have about abuse. */
export function abuseRows({blocked_by: block, findings = [], network, facts}) {
  const key = facts?.attestation_key;
  return [
    block && ["blocked by", make("b.key.refused", link("abuse", {blocks: block}, `block ${block}`))],
    ...findings.map((finding) => [finding.signal, [findingLink(finding), " ", make("span.dim", finding.detail)]]),
    network && ["enrolled from", networkLink(network)],
    /^[0-9a-f]{64}$/.test(key) && ["attestation key", searchFor({value: key})],
  ].filter(Boolean);
}
