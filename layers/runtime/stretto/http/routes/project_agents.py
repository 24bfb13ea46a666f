"""The route that describes one of the project's agents.

Each field is chosen by name. Addresses, headers, connectors' settings and tools' defaults can hold secrets, so none is.
"""

from stretto.base.errors import NotFound
from stretto.http.inputs import Query
from stretto.http.routing import Json, Request, Routes, Shape
from stretto.project.compiled import manifest
from stretto.project.compiled.connector_manifest import deployed
from stretto.project.schema.agent_config import AgentConfig

routes = Routes()


class AgentTool(Shape):
    ref: str
    description: str
    # It is offered if any one holds, or if there is none.
    conditions: list[str]
    # A call needs approval if any one holds, or if the list is empty. With null, it never does.
    approval_conditions: list[str] | None
    asks_a_person: bool


class AgentServer(Shape):
    name: str
    # Null stands for all that it has.
    tools: list[str] | None


class AgentApproval(Shape):
    timeout: int
    on_rejection: str
    # Rules for tools that only an MCP server can list.
    server_tools: list[Json]


class AgentGuardrail(Shape):
    side: str
    type: str
    mode: str
    name: str | None


class AgentConnector(Shape):
    key: str
    type: str
    mode: str


class AgentLimits(Shape):
    timeout: int
    max_iterations: int | None
    max_concurrent_runs: int
    concurrency_key: str | None
    on_conflict: str | None


class ProjectAgent(Shape):
    name: str
    type: str
    description: str
    model: str | None
    fallback_model: str | None
    system_prompt: str | None
    tools: list[AgentTool]
    mcp_servers: list[AgentServer]
    approval: AgentApproval | None
    guardrails: list[AgentGuardrail]
    steps: list[str]
    callable_agents: list[str]
    skills: list[str]
    keeps_conversations: bool
    limits: AgentLimits
    connectors: list[AgentConnector]


@routes.add("GET /v1/project/agents/{agent_name}", "project:read", ProjectAgent, query=Query, scoped=True)
def get_project_agent(request: Request, name: str) -> Json:
    if not request.principal.reaches(name) or all(listed.name != name for listed in manifest.index().agents):
        raise NotFound(f"There is no agent {name[:100]!r}")
    agent = manifest.agent(name)
    config = agent.config
    return {
        **config.model_dump(include={"name", "description", "system_prompt", "callable_agents", "skills"}),
        "type": config.listed_type,
        "model": config.model,
        "fallback_model": config.fallback_model,
        "tools": [_tool(tool) for tool in agent.tools],
        "mcp_servers": [{"name": server.name, "tools": server.tools} for server in config.mcp_servers],
        "approval": _approval(agent),
        "guardrails": [
            {"side": side, "type": rule.type, "mode": rule.mode, "name": rule.name}
            for side in ("input", "output")
            for rule in config.rules(side)
        ],
        "steps": config.agents,
        "keeps_conversations": config.session is not None,
        "limits": _limits(config),
        "connectors": [
            {"key": each.key, "type": each.type, "mode": each.mode} for each in deployed() if name in each.agents
        ],
    }


def _tool(tool: manifest.ToolSpec) -> Json:
    shown = tool.model_dump(include={"ref", "description", "conditions", "approval_conditions"})
    return shown | {"asks_a_person": tool.is_input}


def _approval(agent: manifest.Agent) -> Json | None:
    if not (rules := agent.config.approval):
        return None
    unconfirmed = [entry.model_dump() for entry in rules.tools if entry.ref in agent.unconfirmed_approvals]
    return {"timeout": rules.timeout, "on_rejection": rules.on_rejection, "server_tools": unconfirmed}


def _limits(config: AgentConfig) -> Json:
    return {
        "timeout": config.timeout,
        "max_iterations": config.max_iterations if config.type == "llm" else None,
        "max_concurrent_runs": config.max_concurrent_runs,
        "concurrency_key": config.concurrency and config.concurrency.key,
        "on_conflict": config.concurrency and config.concurrency.on_conflict,
    }
