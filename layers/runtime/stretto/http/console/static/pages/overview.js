// The first page: what needs a person, and how the stage has done over a period.

import { may } from "../lib/access.js";
import { agentName, nameAgents } from "../lib/agent-names.js";
import { withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { attention, loadAttention } from "../parts/attention.js";
import { budgetCard, limitOf, loadBudgets } from "../parts/budgets.js";
import { Part } from "../parts/part.js";
import {
  USAGE_COLUMNS,
  hasUsage,
  loadUsage,
  monthChart,
  periodFilter,
  usageBy,
  usageByDay,
  usageCharts,
} from "../parts/usage.js";
import { empty, heading, link, table } from "../parts/widgets.js";

const POLL_SECONDS = 30;

export default function overviewPage({ query: { period } }) {
  const [budgets, concerns, usage] = ["Budgets", "What needs a person", "Usage"].map((name) => new Part(name));
  const limit = (per) => limitOf(budgets.value ?? [], per);

  async function loadAll() {
    const [charted, agents] = [await loadUsage(period), await usageBy("agent", period)];
    await nameAgents(agents.map(({ agent }) => ({ agent_name: agent })));
    const month = limit("month") && (period === "month" ? charted.days : await usageByDay("month"));
    return {
      ...charted,
      month,
      agents: agents.toSorted((one, other) => other.cost_usd - one.cost_usd || other.runs - one.runs),
    };
  }

  // Two requests at a time, since each is a Lambda invocation.
  async function load() {
    await budgets.load(loadBudgets);
    await Promise.all([concerns.load(() => loadAttention(budgets.value ?? [])), usage.load(loadAll)]);
    return POLL_SECONDS;
  }

  // An agent that was saved through the API has no page.
  const agentLink = ({ agent }) =>
    link(
      agent.startsWith("agent_") ? withQuery("runs", { agent }) : withQuery(`agents/${agent}`, { period }),
      agentName(agent),
    );

  function nothing() {
    const start = may("runs:start") && [" Call an agent's webhook, or ", link("start", "start a run"), " here."];
    return empty(
      "No runs in this period",
      "Charts of runs, failures, latency and cost appear once a run has ended.",
      start,
    );
  }

  function spend(all) {
    const month = limit("month") && usage.value?.month;
    return month && hasUsage(month)
      ? h("div.charts", null, monthChart(month, limit("month")), budgetCard(all))
      : budgetCard(all);
  }

  const byAgent = (agents) => [
    h("h2", null, "By agent"),
    h(
      "div.figures",
      null,
      table("Usage by agent", { Agent: agentLink, ...USAGE_COLUMNS }, agents, (row) => row.agent),
    ),
  ];

  const body = () => [
    concerns.draw((found) => attention(found, !budgets.error && !concerns.error)),
    h("div.section-head", null, h("h2", null, "Usage"), periodFilter("", { period })),
    usage.draw((charted) => (hasUsage(charted.days) ? usageCharts(charted, limit("day")) : nothing())),
    budgets.draw(spend),
    usage.value?.agents.length > 0 && byAgent(usage.value.agents),
  ];

  return { title: () => "Overview", load, head: () => heading("Overview"), body };
}
