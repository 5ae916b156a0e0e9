// Previewing a block, making it, and lifting it.
import {amend} from "./address.js";
import {KINDS, blockTable, short} from "./abuse-links.js";
import {listed, warning} from "./abuse-signals.js";
import {bar, button, byId, count, counted, make, moment, note, request} from "./elements.js";
import {actionForm, field, settings, show} from "./support.js";

const lift = (id, values) => request(`api/blocks/${encodeURIComponent(id)}`, values, "DELETE");

function cost(block, overview) {
  const parts = [["refused", block.suspected, "with a signal"], ["unverified", block.unsuspected, "with no signal"], ["verified", block.spared, "earlier ones spared"]];
  const usual = block.usual_per_day ? `about ${count(block.usual_per_day)}` : "fewer than one";
  return [
    make("div.share", make("b", counted(block.installs, "install")), "would be refused, and every new one ",
      block.until ? `until ${moment(block.until)}.` : "until the block is lifted."),
    bar(parts, block.installs + block.spared), make("div.legend", parts.map(([tone, value, words]) => make(`span.key.${tone}`, `${count(value)} ${words}`))),
    make("p", block.since ? `It spares those that enrolled before ${moment(block.since)}. ` : "It spares nobody. ", `Lately ${usual} a day enrolled there with no signal.`),
    block.uncounted.map(warning),
    overview.unenforced_routes.length > 0 && warning(`Routes that are not enforced let blocked installs through: ${listed(overview.unenforced_routes)}.`),
    warning(`Honest phones that enrol ${block.kind === "network" ? "from this network" : "under a factory key"} during a surge get its signal too, `
      + "and a block shuts them out. `on_signal: step_up` is gentler: it lets in those whose user passes your second factor."),
  ];
}

function made(block, earlier) {
  const outcome = make("p.key.refused", make("b", `Blocked. It refuses ${counted(block.installs, "install")}, and every new one.`));
  const undo = button("button", "Undo", () => lift(block.id, {reason: "undone"}).then(() => {
    panel.replaceChildren(make("p.key.verified", make("b", "The block is lifted.")));
    settings.afterChange();
  }, (error) => panel.append(make("p.problem", error.message))));
  // Lifting it would not bring back the one that it replaced.
  const panel = make("div.action", outcome, !earlier && undo);
  return panel;
}

function blockForm(shared, query, overview, {blocks}) {
  const preview = make("div.preview");
  // What is made is what was shown, even if `since` is a span and time has passed.
  let shown, earlier;
  const fields = [
    make("div.terms", field("Installs that enrolled since", "input", {name: "since", value: query.since ?? "", placeholder: "any time; or a date, or 2h"}),
      field("For", "input", {name: "for", value: query.for ?? "", placeholder: shared.kind === "network" ? "30d" : "until lifted"})),
    preview,
  ];
  const form = actionForm("button.danger.solid", "Block", fields, async ({reason}) => {
    form.replaceWith(made(await request("api/blocks", {...shown, reason}), earlier));
    amend({block: "", since: "", for: ""});
  });
  const terms = () => ({since: form.elements.since.value.trim() || undefined, for: form.elements.for.value.trim() || undefined});
  const submit = form.querySelector("button");
  async function update() {
    const asked = terms();
    const isCurrent = () => JSON.stringify(asked) === JSON.stringify(terms());
    try {
      const block = await request("api/blocks", {...shared, ...asked, dry_run: true});
      if (!isCurrent()) return;
      shown = {...shared, ...asked, since: block.since ?? undefined};
      earlier = blocks.find((known) => known.id === block.id);
      const replaces = earlier && warning(`This replaces the block by ${earlier.actor}, which holds until ${earlier.until ? moment(earlier.until) : "it is lifted"}.`);
      preview.replaceChildren(make("div", replaces, cost(block, overview)));
      submit.disabled = false;
    } catch (error) {
      if (isCurrent()) preview.replaceChildren(make("p.problem", error.message));
    }
  }
  let timer;
  fields[0].addEventListener("input", () => {
    submit.disabled = true;
    amend(terms());
    clearTimeout(timer);
    timer = setTimeout(update, 400);
  });
  submit.disabled = true;
  return update().then(() => form);
}

export async function showBlockForm(query) {
  const shared = {kind: /^[0-9a-f]{64}$/i.test(query.block) ? "attestation_key" : "network", value: query.block};
  await show(`Block the ${KINDS[shared.kind]}`, short(shared), async () =>
    ({actions: [], body: await blockForm(shared, query, await request("api/abuse"), await request("api/blocks"))}));
  byId("story").querySelector("[name=reason]")?.focus({preventScroll: true});
}

export function showLiftForm(id) {
  return show("Lift the block", id, async () => {
    const block = (await request("api/blocks")).blocks.find((known) => known.id === id);
    if (!block) throw new Error("No such block is in force.");
    const terms = blockTable([block]);
    terms.querySelector("td:last-child").replaceChildren();
    const fields = [terms, note("Its installs pass again at once, unless another block or a signal stops them.")];
    return {actions: [], body: actionForm("button", "Lift", fields, (values) => lift(id, values).then(() => byId("story").close()))};
  });
}
