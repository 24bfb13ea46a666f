// A thread's calls that wait for a person, as requests for the deck.

import { h } from "../lib/dom.js";
import { approvalRequest } from "./deck.js";

export const asContent = (text) => [{ type: "text", text }];
const textOf = ({ content }) => (content ?? []).map((part) => part.text ?? "(a file)").join("\n\n");

// `send` posts an event to the session, and gives it back as stored.
export function requestsOf(log, asker, send) {
  return log.openCalls.map((call) => {
    const { approval_id } = call.event;
    if (call.awaits === "result") return { ...resultRequest(log, call.event, send), asker };
    return { ...(approval_id ? approvalRequest(approval_id) : confirmationRequest(log, call.event, send)), asker };
  });
}

// The deck reads a request again only once it has closed, which `outcome` then describes.
function fromEvent(id, event, outcome) {
  const known = { id, tool: event.name, params: event.input, created_at: event.processed_at, status: "pending" };
  const remark = !Object.keys(event.input).length && h("p.note", null, "A session leaves out arguments of over 5 MB.");
  return { id, known, remark, needs: "sessions:write", read: async () => ({ ...known, ...outcome() }) };
}

// It has a card of its own, so that "Send result" never takes the place of the call's "Approve".
function resultRequest(log, event, send) {
  const closedBy = (result) => ({
    status: result.interrupted ? "interrupted" : "answered",
    reason: textOf(result),
    decided_at: result.processed_at,
  });
  function outcome() {
    const { result } = log.calls.get(event.id);
    return result ? closedBy(result) : { status: "cancelled" };
  }
  async function decide({ decision, response }) {
    const is_error = decision === "reject";
    const content = asContent(response);
    // The API takes a second result without complaint, and answers with the first.
    const stored = await send({ type: "user.custom_tool_result", custom_tool_use_id: event.id, content, is_error });
    if (!stored.processed_at) throw new Error("The session has not confirmed this result. Its turn may have ended.");
    return { ...closedBy(stored), lost: textOf(stored) !== response || stored.is_error !== is_error };
  }
  return { ...fromEvent(`${event.id} result`, event, outcome), decide, takesResult: true };
}

// For an event that an earlier release stored, which does not name its approval.
function confirmationRequest(log, event, send) {
  const closedBy = ({ result, deny_message, processed_at }) => ({
    status: result === "allow" ? "approved" : "rejected",
    reason: deny_message,
    decided_at: processed_at,
  });
  function outcome() {
    const { confirmation } = log.calls.get(event.id);
    return confirmation ? closedBy(confirmation) : { status: "cancelled" };
  }
  async function decide({ decision, reason }) {
    const answer = decision === "approve" ? { result: "allow" } : { result: "deny", deny_message: reason };
    return closedBy(await send({ type: "user.tool_confirmation", tool_use_id: event.id, ...answer }));
  }
  return { ...fromEvent(event.id, event, outcome), decide };
}
