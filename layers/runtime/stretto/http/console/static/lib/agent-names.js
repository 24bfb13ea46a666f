// Agents' names. For an agent that was saved through the API, a run's `agent_name` holds its id.

import { may } from "./access.js";
import { get, nullIfMissing } from "./api.js";

const names = new Map();

export const agentName = (name) => names.get(name) ?? name;

export async function nameAgents(owners) {
  if (!may("project:read")) return;
  for (const { agent_name: id } of owners) {
    if (!id?.startsWith("agent_") || names.has(id)) continue;
    const agent = await get(`agents/${id}`).catch(nullIfMissing);
    names.set(id, agent?.name ?? id);
  }
}
