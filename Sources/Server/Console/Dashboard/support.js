// Finding a user, an install or a refusal, acting on what is found, and the audit log.
import {abuseRows, linkPanel} from "./abuse-links.js";
import {NO_DIALOG, address, amend, link as viewLink, queryText} from "./address.js";
import {button, byId, clock, count, counted, fill, make, moment, note, request, table, withCode} from "./elements.js";

/** What the actions need to know. The page sets it. */
export const settings = {tiers: [], maySearch: false, afterChange: () => {}};

const installPath = (id) => `api/installs/${encodeURIComponent(id)}`;
const userPath = (id) => `api/users/${encodeURIComponent(id)}`;
const installLink = (id) => button("button.link", `${id.slice(0, 10)}…`, () => showInstall(id));
const userLink = (id) => button("button.link", id, () => showUser(id));
const part = (title, rows) => rows.length > 0 && [make("h3", title), table("table.pairs", rows)];
const pairs = (object) => Object.entries(object).map(([name, value]) => [name.replaceAll("_", " "), [value].flat().join(", ")]);

function refusalTable(refusals) {
  const rows = refusals.map((refusal) => [
    make("span.dim", Date.now() - Date.parse(refusal.time) < 43200000 ? clock(refusal.time) : moment(refusal.time)),
    make("code", refusal.request_id), make("code", `${refusal.method} ${refusal.path}`),
    [
      make(`b.key.${refusal.outcome}`, refusal.code), refusal.outcome === "refused" ? " refused " : " only observed, and let through ",
      refusal.count > 1 && make("b", `${count(refusal.count)} times `), make("span.dim", refusal.detail),
      refusal.note && note(refusal.note), make("p.cure", withCode(refusal.cure)),
    ],
    [refusal.install && installLink(refusal.install), note(refusal.model || refusal.user_agent_kind || ""), refusal.addresses.map(note)],
  ]);
  return table("table.refusals", rows, ["time", "request id", "request", "why", "from"]);
}

export function field(label, tag, properties) {
  return make("label", label, Object.assign(make(tag), properties));
}

/**
 * A form that asks for a reason before it acts.
 * @param {HTMLElement[]} fields What else to ask for.
 * @param {(values: Object) => Promise<void>} act Is given the answers by name.
 */
export function actionForm(spec, label, fields, act) {
  const problem = make("p.problem");
  const form = make("form.action", fields, field("Reason, for the audit log", "input", {name: "reason", maxLength: 250}), make(spec, label), problem);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act(Object.fromEntries(new FormData(form))).then(settings.afterChange, (error) => problem.replaceChildren(error.message));
  });
  return form;
}

/** A button that opens such a form, whose `fields` it makes each time. */
export function action(spec, label, fields, act) {
  return button(spec, label, () => {
    const form = actionForm(spec, label, fields(), act);
    fill("pending", form);
    form.elements.reason.focus();
  });
}

// An answer that comes late must not put another install's buttons under the pointer.
let wanted;

export async function show(title, id, build) {
  const dialog = byId("story");
  wanted = build;
  let content;
  try {
    content = await build();
  } catch (error) {
    content = {body: make("p.problem", error.message), actions: []};
  }
  if (wanted !== build) return;
  fill(
    "story", make("div.split", make("h2", `${title} `, make("code", id)), button("button", "Close", () => dialog.close())),
    make("div.actions", content.actions), Object.assign(make("div"), {id: "pending"}), content.body);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

const recentRefusals = (refusals) => [make("h3", "Recent refusals"), refusals.length ? refusalTable(refusals.slice(0, 10)) : note("None is on record.")];
const search = (query) => request(`api/search?q=${encodeURIComponent(query)}`);

function exceptionFields() {
  const tier = field("At least the tier", "select", {name: "tier"});
  tier.lastChild.append(...settings.tiers.map((name) => make("option", name)));
  return [tier, field("For (0s ends it)", "input", {name: "for", value: "30d", required: true})];
}

const deviceField = () => [field("Also mark the device, so that a reinstall is refused", "input", {name: "device", type: "checkbox"})];

export function showInstall(id, message) {
  amend({install: id, user: ""});
  return show("Install", id, async () => {
    const {install, groups} = await search(id);
    if (!install) throw new Error("No install has this id.");
    const change = (verb, body) => request(`${installPath(id)}/${verb}`, body).then((reply) =>
      showInstall(id, reply.device === "not_configured" && "The device cannot be marked: the app has no device_check or device_recall."));
    const isBarred = install.revoked_at || ["found", "marked", "marking"].includes(install.device_mark);
    return {
      actions: [
        install.chain_revoked && make("b.key.refused", "Google has revoked its attestation key, which most likely leaked"),
        install.blocked_by && make("b.key.refused", "Blocked"), install.revoked_at && make("b.key.refused", "Revoked"), install.user_banned_at && make("b.key.refused", "Its user is banned"),
        install.facts && action("button", "Make an exception", exceptionFields, (values) => change("allow", values)),
        isBarred
          ? action("button", install.revoked_at ? "Unrevoke" : "Lift the device's mark", () => [], (values) => change("unrevoke", values))
          : action("button.danger", "Revoke", deviceField, ({reason, device}) => change("revoke", {reason, device: Boolean(device)})),
      ],
      body: [
        message && make("p.problem", message),
        part("Signals, blocks and what it shares", abuseRows(install)),
        part("Why not a higher tier", (install.missed_tiers || []).map((missed) => [missed.tier, missed.why])),
        recentRefusals(groups),
        part("State", pairs(install).filter(([name]) => !["id", "network", "blocked by"].includes(name) && typeof install[name.replaceAll(" ", "_")] !== "object")),
        part("Users", (install.users || []).map((user) => [moment(user.last_seen), userLink(user.id)]).reverse()),
        part("Observed conditions that it would fail", (install.observed || []).map((text) => ["", text])),
        part("Facts", pairs(install.facts || {})),
      ],
    };
  });
}

export function showUser(id) {
  amend({user: id, install: ""});
  return show("User", id, async () => {
    const found = await search(id);
    const user = found.user || {installs: [], unavailable: []};
    const change = (verb) => (values) => request(`${userPath(id)}/${verb}`, values).then(() => showUser(id));
    const state = (install) => (install.revoked_at ? "revoked" : !install.platform ? "gone" : install.is_latest_user ? "" : "has a later user");
    const installs = user.installs.map((install) =>
      [installLink(install.id), install.platform, install.app_version, install.tier, moment(install.last_seen), state(install)]).reverse();
    return {
      actions: user.banned_at
        ? [make("b.key.refused", `Banned since ${moment(user.banned_at)}`), action("button", "Lift the ban", () => [], change("unban"))]
        : [
          user.exception_tier && make("b", `At least ${user.exception_tier} until ${moment(user.exception_until)}`),
          user.exception_tier && action("button", "End the exception", () => [], ({reason}) => change("allow")({reason, tier: settings.tiers[0], for: "0s"})),
          action("button", "Make an exception", exceptionFields, change("allow")), action("button.danger", "Ban", () => [], change("ban")),
        ],
      body: [
        !user.installs.length && !user.unavailable.length && make("p.problem", "No install has been seen with this exact id."),
        make("h3", "Installs"), installs.length ? table("table", installs, ["install", "platform", "version", "tier", "last seen", ""]) : note("None is on record."),
        recentRefusals(found.groups),
        part("Times that the app had no evidence", user.unavailable.slice(-10).map((report) => [moment(report.at), report.reason]).reverse()),
      ],
    };
  });
}

/** What a row of the Impact tab has narrowed the search to. */
function narrowing() {
  return Object.fromEntries(Object.entries(address().query).filter(([name]) => name !== "q" && !(name in NO_DIALOG)));
}

// Listing installs reads the store, so it is done once for each search.
let listedFor;

async function listInstalls(filter, cursor, earlier = []) {
  const asked = listedFor;
  const page = await request(`api/installs${queryText({...filter, cursor})}`);
  if (asked !== listedFor) return;
  const rows = [...earlier, ...page.installs.map((install) =>
    [installLink(install.id), install.app, install.model, install.os_version, install.tier, moment(install.last_seen)])];
  const more = page.cursor && button("button", "Look further", () => listInstalls(filter, page.cursor, rows).catch(showListFault));
  fill(
    "listed", make("h3", "Such installs, refused or not"),
    rows.length ? table("table", rows, ["install", "app", "model", "system", "tier", "last seen"]) : note(more ? "None so far." : "None is stored."), more);
}

const showListFault = (error) => fill("listed", make("p.problem", `The installs cannot be read: ${error.message}`));

function showNarrowing(only) {
  const text = Object.entries(only).map(([name, value]) => `${name.replaceAll("_", " ")} ${value}`).join(", ");
  if (text === listedFor) return;
  listedFor = text;
  fill("only", text && make("p", "Only ", make("b", text), " ", viewLink("support", {}, "Show all")));
  fill("listed");
  const isOfInstalls = ["app", "platform", "tier", "app_version", "model", "os_version", "state"].some((name) => only[name]);
  if (isOfInstalls) listInstalls(only).catch(showListFault);
}

export async function showRefusals() {
  const [query, only] = [byId("query").value.trim(), narrowing()];
  showNarrowing(only);
  const asked = listedFor;
  const recent = () => request(`api/refusals${queryText({...only, q: query})}`).catch((error) => {
    fill("found", note("The refusals cannot be read."));
    throw error;
  });
  // Without the store there are no users or installs to find, but this replica still has its own refusals.
  const found = await (query && !asked ? search(query).catch(async (fault) => ({...await recent(), fault})) : recent());
  if (query !== byId("query").value.trim() || asked !== listedFor) return;
  fill(
    "found", found.user && make("p", "User ", userLink(found.user.user), ` has ${counted(found.user.installs.length, "install")}.`),
    found.install && make("p", "Install ", installLink(found.install.id), ` of ${found.install.app} on ${found.install.platform}.`),
    found.fault && make("p.problem", `Users and installs cannot be searched: ${found.fault.message}`),
    linkPanel(found.link), found.scope === "replica" && make("p.problem", "The store is down, so these are this replica's alone."),
    found.groups.length ? refusalTable(found.groups) : note("No refusal is on record. Under a flood, only the log has every one."));
  return found;
}

/** Opens the user or install that the address names, over any view. */
export function openNamed({install, user}) {
  if (install) showInstall(install);
  else if (user) showUser(user);
  else byId("story").close();
}

/** Opens the user or install that the search names. */
export async function openFound() {
  const found = await showRefusals();
  if (found?.user) showUser(found.user.user);
  else if (found?.install) showInstall(found.install.id);
}

export async function showAudit() {
  const {entries} = await request("api/audit");
  const link = {install: installLink, user: userLink};
  const rows = entries.map((entry) => [
    make("span.dim", moment(entry.time)), entry.email || entry.actor, make("b", entry.action),
    [link[entry.kind] ? link[entry.kind](entry.target) : entry.target, " ", make("span.dim", entry.detail)], entry.reason,
  ]);
  fill("entries", rows.length ? table("table.refusals", rows, ["time", "who", "action", "target", "reason"]) : note("Nothing has been changed yet."));
}

function readText(file) {
  // Unlike `file.text()`, this obeys a byte order mark.
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), {onload: () => resolve(reader.result), onerror: () => reject(reader.error)});
    reader.readAsText(file);
  });
}

export function offerBulkRevocation() {
  const listFields = () => [
    field("A file of install ids", "input", {name: "file", type: "file", required: true}),
    field("Its column, if several hold ids", "input", {name: "column"}),
    field("Change nothing, and show what would be done", "input", {name: "preview", type: "checkbox"})];
  const send = async (verb, {file, column, preview, reason, device}) =>
    request(`api/installs/${verb}`, {text: await readText(file), column: column || undefined, dry_run: Boolean(preview), reason, device: Boolean(device)});
  const labelled = (label, ids = []) => ids.slice(0, 100).map((id) => [label, id]);
  const leftOut = (reply) => [...labelled("unknown", reply.unknown), ...reply.bad_lines.map((bad) => [`line ${bad.line}`, bad.problem])];
  const revoke = action("button.danger", "Revoke them all", () => [...listFields(), deviceField()], async (values) => {
    const reply = await send("revoke", values);
    fill(
      "pending", make("p", `${reply.dry_run ? "Would revoke" : "Revoked"} ${count(reply.revoked)}.`),
      reply.cannot_mark > 0 && make("p.problem", `${count(reply.cannot_mark)} devices cannot be marked.`),
      part("On the list", labelled("install", reply.ids)), part("Not revoked", leftOut(reply)));
  });
  const undo = action("button", "Undo a list", listFields, async (values) => {
    const reply = await send("unrevoke", values);
    fill(
      "pending", make("p", `${reply.dry_run ? "Would unrevoke" : "Unrevoked"} ${count(reply.unrevoked)}.`),
      part("Not unrevoked", [...labelled("also revoked apart from this list", reply.kept), ...leftOut(reply)]));
  });
  return show("Revoke from a file", "", () => ({actions: [undo], body: null})).then(() => revoke.click());
}
