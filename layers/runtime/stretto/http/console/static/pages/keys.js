// Named keys, and the people who are signed in: create a key, see it once, and take access away.

import { get, getAll, post, remove } from "../lib/api.js";
import { announce, h, redraw, refresh } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { action, button, buttons, confirm, field, form } from "../parts/forms.js";
import { undisguised } from "../parts/values.js";
import { badge, card, empty, heading, notice, pager, table, time } from "../parts/widgets.js";

// The least powerful first, so that it is the default.
const ROLES = {
  caller: "Starts runs, and reads those that it started.",
  approver: "Reads and decides approvals, and nothing else.",
  viewer: "Reads runs, approvals, sessions, data and usage, and changes nothing.",
  operator: "As a viewer, and also starts, cancels and reruns, decides approvals, and writes sessions and agents.",
  admin: "Does everything, including erasing, managing keys and reading the audit log.",
};
const NAME_RULE = "Up to 64 letters, digits, dots, dashes and underscores. The audit log shows it.";
const REVOKE_WARNING = "Whatever uses it is refused from its next request on. This cannot be undone.";
const SIGN_OUT_WARNING = "They lose access at once. Remove them at your provider first, or they can sign in again.";

async function revoke({ id, name }) {
  if (!(await confirm(`Revoke ${name}?`, REVOKE_WARNING, "Revoke key", "Keep it"))) return;
  await remove(`keys/${id}`);
  announce(`${name} is revoked`);
  refresh();
}

async function signOut({ id, name }) {
  if (!(await confirm(`Sign out ${name}?`, SIGN_OUT_WARNING, "Sign them out", "Leave it"))) return;
  await post(`people/${id}/sign-out`);
  announce(`${name} is signed out`);
  refresh();
}

const holder = ({ id, name, agents }) => [
  h("strong", null, h("bdi", null, undisguised(name))),
  " ",
  h("code.note", null, id),
  h("p.note", null, agents ? `Only ${agents.join(", ")}` : "All agents"),
];

const PEOPLE = {
  Name: holder,
  Role: (person) => words(person.role ?? "none"),
  "Signed in": (person) => time(person.signed_in_at),
  Action: (person) =>
    action(
      "Sign out",
      "quiet",
      () => true,
      () => signOut(person),
      { "aria-label": `Sign out ${person.name}` },
    ),
};

const KEYS = {
  Name: holder,
  Role: (key) => words(key.role),
  Created: (key) => time(key.created_at),
  By: (key) => h("bdi", null, key.created_by),
  Status: (key) => h("span", { title: key.revoked_at }, badge(key.revoked_at ? "revoked" : "active")),
  Action: (key) =>
    action(
      "Revoke",
      "quiet",
      () => !key.revoked_at,
      () => revoke(key),
      { "aria-label": `Revoke ${key.name}` },
    ),
};

export default function keysPage({ query }) {
  let listed, people, agents;
  // The only copy of a new key, which goes with the page.
  let created;
  let role = "caller";

  async function load() {
    agents ??= (await get("project")).agents.map(({ name }) => name);
    listed = await get("keys", { page: query.page, limit: 50 });
    people = (await getAll("people", { limit: 100 })).sort((a, b) => a.name.localeCompare(b.name));
    return 15;
  }

  async function create({ name, only }) {
    const limit = only.split(/[\s,]+/).filter(Boolean);
    const unknown = limit.find((agent) => !agents.includes(agent) && !agent.startsWith("agent_"));
    if (unknown) throw new Error(`This project has no agent named "${unknown}".`);
    created = await post("keys", { name: name.trim(), role, agents: limit.length ? limit : undefined });
    announce(`${created.name} is created. Copy the key now.`);
    refresh();
  }

  function choose({ target }) {
    role = target.value;
    redraw();
  }

  function newKey() {
    const options = Object.keys(ROLES).map((value) => h("option", { value, selected: value === role }, words(value)));
    const explained = (id, text, label, tag, props, ...children) =>
      h("div.explained", null, field(label, tag, { ...props, "aria-describedby": id }, ...children), h("p.note", { id }, text));
    const fields = [
      explained("name-rule", NAME_RULE, "Name", "input", { name: "name", required: true, maxlength: 64 }),
      explained("role-does", ROLES[role], "Role", "select", { onchange: choose }, options),
      explained("agents-rule", "Names, with commas between them. Leave it empty for all.", "Agents", "input", { name: "only" }),
    ];
    return card("New key", form("create", create, h("div.fields", null, fields), buttons(button("Create key", "primary"))));
  }

  function shownOnce() {
    const copy = () => navigator.clipboard.writeText(created.key).then(() => announce("Copied"));
    function done() {
      created = null;
      redraw();
    }
    return card(
      `The key ${created.name}`,
      notice("waiting", "Copy it now. Only its hash is stored, so it cannot be shown again."),
      h("code.secret", null, created.key),
      buttons(navigator.clipboard && button("Copy", "primary", { onclick: copy }), button("Done", "", { onclick: done })),
    );
  }

  const nothing = empty("No named keys yet", "Give each program its own, so that the audit log can tell them apart.");
  const body = () => [
    h("div", { key: created ? "created" : "new" }, created ? shownOnce() : newKey()),
    table("Keys", KEYS, listed.data, (key) => key.id, nothing),
    pager("keys", query, listed.next_page),
    people.length > 0 && [h("h2", null, "People who are signed in"), table("People", PEOPLE, people, (person) => person.id)],
  ];

  return { title: () => "Keys", load, head: () => heading("Keys"), body };
}
