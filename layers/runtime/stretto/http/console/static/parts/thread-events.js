// A thread's events as a conversation. Changes of status and model requests are left out.

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { content, glimpse, value } from "./values.js";
import { badge, fold, notice, prose } from "./widgets.js";

// `nameOf` takes a thread's id.
export function conversation(log, nameOf) {
  function item(event) {
    const key = event.id;
    const at = h("time.note", { datetime: event.processed_at, title: event.processed_at }, clock(event.processed_at));
    const said = (by, who) =>
      h("li.said", { key, "data-by": by }, h("h3", null, who, " ", at), content(who, event.content));
    const aside = (...text) => h("li.aside", { key }, ...text);
    switch (event.type) {
      case "user.message":
        return said("user", "User");
      case "agent.message":
        return said("assistant", nameOf(log.thread.id));
      case "agent.thread_message_received":
        return said("thread", `From ${nameOf(event.from_session_thread_id)}`);
      case "agent.thread_message_sent":
        // A child's report repeats its answer.
        return event.to_agent_name
          ? said("thread", `To ${nameOf(event.to_session_thread_id)}`)
          : aside(`Reported to ${nameOf(event.to_session_thread_id)}`);
      case "agent.tool_use":
      case "agent.mcp_tool_use":
      case "agent.custom_tool_use":
        return call(log.calls.get(key) ?? { event });
      case "user.interrupt":
        return aside("Interrupted");
      case "agent.thread_context_compacted":
        return aside("Earlier messages were summarised");
      case "session.error":
        return h("li", { key }, notice("bad", prose(event.error.message)));
      default:
        return null;
    }
  }

  return h("ol.messages", null, log.own.map(item));
}

function statusOf({ confirmation, result, awaits }) {
  if (confirmation?.result === "deny") return "rejected";
  if (!result) return awaits ? "waiting" : "running";
  return result.interrupted ? "interrupted" : result.is_error && "error";
}

function call(progress) {
  const { event, confirmation, result } = progress;
  // The message that it sent stands for it.
  if (event.type === "agent.tool_use" && event.name === "send_to_agent" && result?.is_error === false) return null;
  const status = statusOf(progress);
  const name = h("code", null, event.name);
  const summary = [h("span.one-line", null, "Calls ", name, " ", glimpse(event.input)), status && badge(status)];
  const body = () => [
    h("h3", null, "Arguments"),
    value("Arguments", event.input),
    result && [h("h3", null, "Result"), content("Result", result.content)],
  ];
  const verdict = confirmation?.result === "allow" ? "Approved" : "Rejected";
  const reason = confirmation?.deny_message && `: ${confirmation.deny_message}`;
  const decision = confirmation && h("p.note.decision", null, name, " · ", verdict, reason);
  return h("li.call", { key: event.id }, fold("call", summary, body), decision);
}
