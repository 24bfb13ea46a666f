// The lists of multi-agent sessions and of conversations, and the search for them.

import { get, nullIfMissing, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Search, labelFields, timeField, valuesOf } from "../parts/search.js";
import { undisguised } from "../parts/values.js";
import { badge, empty, filter, heading, link, pager, table, time } from "../parts/widgets.js";

const STATUSES = [
  ["", "Not archived"],
  ["running", "Running"],
  ["idle", "Not running"],
  ["terminated", "Archived"],
];

const STOPS = { retries_exhausted: "failed", refusal: "refused" };

// Of a session or a thread. The API calls one "idle" whether it is done, is blocked or has failed.
export function statusOf({ status, interrupted }, isBlocked, stopReason) {
  if (status === "terminated") return "archived";
  if (isBlocked) return "needs_an_answer";
  if (status !== "idle") return status;
  return interrupted ? "interrupted" : (STOPS[stopReason] ?? "idle");
}

export function tokensOf({ usage }) {
  const cached = usage.cache_read_input_tokens + usage.cache_creation.ephemeral_5m_input_tokens;
  return count(usage.input_tokens + cached + usage.output_tokens);
}

const COLUMNS = {
  Session: (session) => link(`sessions/${session.id}`, session.title || h("code", null, session.id)),
  Status: (session) => badge(statusOf(session, session.open_requests > 0, session.last_stop_reason)),
  Agent: (session) => session.agent.name,
  Created: (session) => time(session.created_at),
  Tokens: tokensOf,
};

const CONVERSATION_COLUMNS = {
  Key: ({ session_id, key }) => link(`conversations/${session_id}`, key === null ? "(shared)" : undisguised(key)),
  Agent: (conversation) => conversation.agent_name,
  Runs: ({ runs }) => `${count(runs)} ${runs === 1 ? "run" : "runs"}`,
  Updated: (conversation) => time(conversation.updated_at),
};

const TIMES = [timeField("from", "From", "created_at[gte]"), timeField("until", "Until", "created_at[lt]")];
const KEY = { name: "key", label: "Key", placeholder: "The whole key" };

// `agents` are pairs of a value and a name. One that is gone is known only from the address.
function agentField(agents, chosen) {
  const options = [["", "All"], ...new Map([...(chosen ? [[chosen, chosen]] : []), ...agents])];
  return { name: "agent", label: "Agent", options };
}

function kinds(current) {
  const tab = (kind, text) =>
    h("a", { href: withQuery("#/sessions", { kind }), "aria-current": kind === current && "page" }, text);
  return h(
    "nav.kinds",
    { "aria-label": "Kinds of session" },
    tab("", "Multi-agent"),
    tab("conversations", "Conversations"),
  );
}

export default function sessionsPage({ query }) {
  return query.kind === "conversations" ? conversationsPage(query) : multiAgentPage(query);
}

function multiAgentPage(query) {
  const search = new Search("sessions", query);
  let listed, agents;

  async function load() {
    agents ??= (await get("agents", { limit: 100 })).data.map(({ id, name }) => [id, name]);
    const { id, status, agent, page } = query;
    const filters = { "statuses[]": status, include_archived: status === "terminated", agent_id: agent, page };
    listed = await search.run(id ? withId(id) : get("sessions", { ...filters, ...valuesOf(TIMES, query) }));
    return 8;
  }

  async function withId(id) {
    const session = /^[\w-]+$/.test(id) && (await get(`sessions/${id}`).catch(nullIfMissing));
    return { data: session ? [session] : [], next_page: null };
  }

  function nothing() {
    if (Object.values(query).some(Boolean) || listed.next_page)
      return empty("No sessions match", link("sessions", "Show all sessions"));
    const how = [h("code", null, "anthropic"), " SDK or ", h("code", null, "POST /v1/sessions")];
    return empty("No sessions yet", "Create one with the ", how, ", then follow and steer its threads here.");
  }

  const fields = () => [
    { name: "id", label: "Id", placeholder: "The whole id" },
    agentField(agents ?? [], query.agent),
    ...TIMES,
  ];
  const head = () => [
    heading("Sessions", { actions: filter("Status", "status", STATUSES, "sessions", query) }),
    kinds(""),
    search.draw(fields(), { folds: true }),
  ];
  const body = () =>
    !search.problem && [
      table("Sessions", COLUMNS, listed.data, (session) => session.id, nothing()),
      pager("sessions", query, listed.next_page),
    ];

  return { title: () => "Sessions", load, head, body };
}

function conversationsPage(query) {
  const search = new Search("sessions", query);
  let listed, project;

  function fields() {
    const agents = (project?.agents ?? []).map(({ name }) => [name, name]);
    return [agentField(agents, query.agent), KEY, ...labelFields(project?.labels ?? [], query)];
  }

  async function load() {
    project ??= await get("project");
    listed = await search.run(get("agent-sessions", { ...valuesOf(fields(), query), page: query.page, limit: 25 }));
    return 15;
  }

  function nothing() {
    if (listed.next_page) return empty("No match so far", "Go on with Older.");
    if (query.page || fields().some(({ name }) => query[name]))
      return empty("No conversations match", link("sessions?kind=conversations", "Show all conversations"));
    return empty("No conversations yet", "An agent with ", h("code", null, "session"), " keeps one for each key.");
  }

  const head = () => [heading("Sessions"), kinds("conversations"), search.draw(fields(), { folds: true })];
  const body = () =>
    !search.problem && [
      table("Conversations", CONVERSATION_COLUMNS, listed.data, (conversation) => conversation.session_id, nothing()),
      pager("sessions", query, listed.next_page),
    ];

  return { title: () => "Conversations", load, head, body };
}
