// What an agent is: its model, limits, tools, connectors and prompt.

import { h } from "../lib/dom.js";
import { count, toolName, words } from "../lib/format.js";
import { value } from "./values.js";
import { card, facts, link } from "./widgets.js";

const code = (text) => text && h("code", null, text);
const joined = (items, between) => items.flatMap((item, at) => (at ? [between, item] : [item]));
const agents = (names, between) =>
  names.length > 0 &&
  joined(
    names.map((name) => link(`agents/${name}`, name)),
    between,
  );

function span(seconds) {
  const [size, unit] = [
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds % size === 0) ?? [1, "s"];
  return `${count(seconds / size)} ${unit}`;
}

export function agentFacts(agent) {
  const { limits, approval } = agent;
  return facts({
    Model: code(agent.model),
    Fallback: code(agent.fallback_model),
    Steps: agents(agent.steps, " → "),
    "Can call": agents(agent.callable_agents, ", "),
    Skills: agent.skills.join(", "),
    Timeout: span(limits.timeout),
    "Iterations at most": limits.max_iterations,
    "Runs at once": limits.max_concurrent_runs,
    "One at a time for": limits.concurrency_key && [code(limits.concurrency_key), ` (${limits.on_conflict})`],
    Conversations: agent.keeps_conversations && link(`sessions?kind=conversations&agent=${agent.name}`, "Kept"),
    "Approvals expire after": approval && span(approval.timeout),
    "After a rejection": approval && (approval.on_rejection === "fail" ? "The run fails" : "The run goes on"),
  });
}

function tool({ ref, description, conditions = [], approval_conditions: asks, asks_a_person }) {
  const when = (lead, all) => all?.length > 0 && h("p.note", null, lead, joined(all.map(code), " or "));
  const need = asks_a_person ? "Asks a person" : asks && (asks.length ? "May need approval" : "Needs approval");
  return h(
    "li",
    null,
    h(
      "p",
      null,
      h("strong", null, code(toolName(ref))),
      " ",
      need && h("span.badge", { "data-tone": "waiting" }, need),
    ),
    description && h("p.note.prose", null, description.split("\n\n")[0]),
    when("Offered if ", conditions),
    when("Needs approval if ", asks),
  );
}

const named = (name, remark) =>
  h("li", null, h("p", null, h("strong", null, code(name)), " ", h("span.note", null, remark)));
const list = (title, items) => items.length > 0 && card(title, h("ol.items", null, items));

export function agentSetup(agent) {
  const tools = [
    ...agent.tools.map(tool),
    ...agent.mcp_servers.map(({ name, tools }) =>
      named(name, `MCP server, with ${tools?.join(", ") ?? "all its tools"}`),
    ),
    ...(agent.approval?.server_tools ?? []).map(({ ref, condition }) =>
      tool({ ref, approval_conditions: condition ? [condition] : [] }),
    ),
  ];
  const connectors = agent.connectors.map(({ key, type, mode }) => named(key, `${words(type)}, ${mode}`));
  const guardrails = agent.guardrails.map(({ side, type, mode, name }) =>
    named(name ?? type, `${words(mode)}s on ${side}`),
  );
  const cards = [
    list("Tools", tools),
    agent.system_prompt && card("Prompt", value("System prompt", agent.system_prompt)),
    list("Connectors", connectors),
    list("Guardrails", guardrails),
  ];
  return h("div.setup", null, cards);
}
