// The override, and the replicas with their policies.
import {button, clock, fill, make, moment, request, table} from "./elements.js";
import {action, field, show} from "./support.js";

const EFFECTS = {
  tiers: "Every install but a debug or unproven one meets each route's tier. Proofs, bans and rate limits still hold.",
  all: "Every route is observed, but those for callers alone. Bans and rate limits refuse nobody there.",
};

function overrideFields() {
  const relax = field("Relax", "select", {name: "relax"});
  relax.lastChild.append(...Object.keys(EFFECTS).map((name) => make("option", name)));
  const effects = table("table.pairs", Object.entries(EFFECTS));
  return [effects, relax, field("For (at most 1d)", "input", {name: "for", value: "1h", required: true})];
}

function offer(title, label, fields, send) {
  const change = action("button.danger", label, fields, async (values) => {
    const reply = await send(values);
    fill("pending", reply.warning ? make("p.problem", `Done, but ${reply.warning}.`) : make("p", "Done, on every replica."));
  });
  return show(title, "", () => ({actions: [], body: null})).then(() => change.click());
}

export const offerOverride = () => offer("Override the policy", "Start", overrideFields, (values) => request("api/override", values));

const offerEnd = () => offer("End the override", "End", () => [], (values) => request("api/override", values, "DELETE"));

function replicaRows(list) {
  const rows = list.replicas.map((replica) => [
    [make("code", replica.id), replica.id === list.self && make("span.dim", " this one")], replica.version,
    make("code", replica.policy), moment(replica.policy_since), clock(replica.seen_at),
  ]);
  return [
    list.scope === "replica" && make("p.problem", "The store is down, so only this replica is known."),
    table("table", rows, ["replica", "version", "policy", "in force since", "seen"]),
  ];
}

/** Draws the list, and the notices that stand above every view. */
export async function showReplicas(mayOverride) {
  const [override, list] = await Promise.all([request("api/override"), request("api/replicas")]);
  fill("replicas", replicaRows(list));
  fill(
    "notices",
    override.relax && make(
      "p.notice.split", make("span", make("b", `Override: ${override.relax}, until ${moment(override.until)}. `), EFFECTS[override.relax]),
      mayOverride && button("button", "End the override", offerEnd)),
    list.is_split && make("p.notice", make("b", "Replicas run different policies"), `, since ${moment(list.policies_differ_since)}. Reload those that are behind.`));
}
