// The audit log: who changed what.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, buttons, field, form } from "../parts/forms.js";
import { undisguised } from "../parts/values.js";
import { empty, go, heading, link, pager, table, time } from "../parts/widgets.js";

const FILTERS = { actor: "Who", action: "Action", target: "Target" };
const EXAMPLES = { actor: "dana@example.com", action: "run.cancel", target: "An id" };

// The page of a target, by the first word of its action.
const PLACES = { run: "runs", approval: "approvals", session: "sessions" };

function targetOf({ action, target }) {
  const [kind, verb] = action.split(".");
  const text = h("code", null, undisguised(target));
  return Object.hasOwn(PLACES, kind) && !["erase", "delete"].includes(verb) ? link(`${PLACES[kind]}/${target}`, text) : text;
}

const COLUMNS = {
  Who: (entry) => h("strong", null, h("bdi", null, undisguised(entry.actor))),
  Action: (entry) => h("code", null, entry.action),
  Target: (entry) => [entry.detail && h("p", null, h("bdi", null, undisguised(entry.detail))), targetOf(entry)],
  When: (entry) => time(entry.at),
};

export default function auditPage({ query }) {
  const { actor, action, target, page } = query;
  let listed;

  async function load() {
    listed = await get("audit", { actor, action, target, page, limit: 50 });
    return 15;
  }

  function head() {
    const apply = (fields) => go("audit", Object.fromEntries(Object.keys(FILTERS).map((name) => [name, fields[name].trim()])));
    const input = ([name, label]) =>
      field(label, "input", { name, type: "search", value: query[name], placeholder: EXAMPLES[name], spellcheck: "false" });
    const fields = h("div.fields", null, Object.entries(FILTERS).map(input), buttons(button("Filter")));
    // A new form for each address, or Back would leave the typed text in it.
    return [heading("Audit log"), form(JSON.stringify([actor, action, target]), apply, fields)];
  }

  function nothing() {
    if (listed.next_page) return empty("No match among these entries", "Go on with Older.");
    if (actor || action || target) return empty("No entries match", "A filter takes the whole value. ", link("audit", "Show all"));
    return empty("Nothing is logged yet", "Sign-ins, decisions, cancellations and changes to keys will appear here.");
  }

  const body = () => [
    table("Audit log", COLUMNS, listed.data, (entry) => JSON.stringify(entry), nothing()),
    pager("audit", query, listed.next_page),
  ];

  return { title: () => "Audit log", load, head, body };
}
