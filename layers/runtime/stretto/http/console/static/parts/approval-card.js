// One request for a person: what would be executed, and the form that answers it.
//
// A card never changes its size, since the buttons of the next would move. What it no longer needs is hidden in
// place, and its outcome and errors have room set aside.

import { may } from "../lib/access.js";
import { agentName } from "../lib/agent-names.js";
import { announce, h, redraw, refresh, stateful } from "../lib/dom.js";
import { shortId, words } from "../lib/format.js";
import { Refusal, button, buttons, field, form } from "./forms.js";
import { tooLarge, undisguised, value } from "./values.js";
import { alert, badge, link, prose, time } from "./widgets.js";

const MAX_CHARS = 16_384;
// A click this soon after a card has arrived was meant for what was there before.
const ARMING_MS = 500;
const WORDING = {
  approval: { label: "Approval of", needs: "needs approval", yes: "Approve", no: "Reject" },
  input: { label: "Input for", needs: "asks for input", yes: "Send answer", no: "Reject" },
  result: { label: "Result of", needs: "needs a result", yes: "Send result", no: "Send as an error" },
};

export function approvalCard({ approval, request, isLate }) {
  return stateful(approval.id, (state) => {
    const now = { ...approval, ...state.decided };
    const { input, links, params, tool } = approval;
    const kind = request.takesResult ? "result" : input ? "input" : "approval";
    const isPending = now.status === "pending";
    state.wasPending ??= isPending;
    state.hasForm ??= isPending && may(request.needs ?? "approvals:decide");
    if (isLate) state.arming ??= setTimeout(() => note({ isArmed: true }), ARMING_MS);

    function note(changes) {
      Object.assign(state, changes);
      redraw();
    }

    async function submit({ reason, response }, decision = "approve") {
      const approves = decision === "approve";
      const isAnswered = kind === "result" || (approves && kind === "input");
      if (!isPending) return;
      if (approves && links && !state.opened)
        throw new Refusal("Open the arguments before you approve them.", () => !state.opened);
      if (isAnswered && !response.trim()) throw new Error("Write an answer first.");
      try {
        const body = { decision, reason: reason?.trim() || undefined, response: isAnswered ? response : undefined };
        const { status, reason: given, decided_at, decided_by, lost } = await request.decide(body);
        state.decided = { status, reason: given, decided_at, decided_by, lost };
        announce(`${tool}: ${status}`);
      } finally {
        refresh();
      }
    }

    const { label, needs } = WORDING[kind];
    const showsParams = kind !== "input" || Object.keys(params ?? {}).length > 0;
    const title = h("h2", null, h("code", null, tool), state.wasPending && h("span.while-open", null, ` ${needs}`));
    return h(
      "article.card.request",
      { "data-pending": isPending, "data-has-form": state.hasForm, "aria-label": `${label} ${tool}` },
      h(
        "div.asked",
        null,
        h("div.title", null, title, badge(now.status)),
        origin(approval, request.asker, state.wasPending),
        approval.message && prose(approval.message),
        links
          ? tooLarge(links.params, () => note({ opened: true }))
          : showsParams && value("Arguments", params, { whole: state.hasForm }),
        request.remark,
      ),
      h(
        "div.answer",
        null,
        state.hasForm && form("decide", submit, controls(kind, approval, isLate && !state.isArmed)),
        isPending ? !state.hasForm && h("p.note", null, "Your role may not answer this.") : outcome(now),
      ),
    );
  });
}

// Who asks, and for whom.
function origin(approval, asker, wasPending) {
  const { run_id, session_id, session_thread_id, session_key, input_preview, expires_at } = approval;
  const who = asker ?? agentName(approval.agent_name);
  return [
    h(
      "p.note.dotted",
      null,
      run_id ? link(`runs/${run_id}`, `${who} ${shortId(run_id)}`) : h("span", null, who),
      session_thread_id && !asker && may("sessions:read") && link(`sessions/${session_id}`, "Its session"),
      h("span", null, "Asked ", time(approval.created_at)),
      wasPending && expires_at && h("span.while-open", null, "Expires ", time(expires_at)),
    ),
    session_key && h("p", null, h("span.note", null, "For "), h("bdi", null, undisguised(session_key))),
    input_preview && h("p.note", null, "The run began with: ", h("bdi", null, undisguised(input_preview))),
  ];
}

// Nothing here is a one-line field but a secret answer, so that Enter in a reason approves nothing.
function controls(kind, { id, input }, isArming) {
  const answer = { name: "response", required: true, maxlength: kind === "input" && MAX_CHARS };
  const label = input?.label ?? "Result";
  const guard = { "aria-disabled": isArming && "true" };
  return [
    kind !== "approval" &&
      (input?.sensitive
        ? field(label, "input", { ...answer, type: "password" })
        : field(label, "textarea", { ...answer, rows: 2, draft: `answer ${id}` })),
    kind !== "result" &&
      field("Reason (optional)", "textarea", { name: "reason", rows: 1, maxlength: MAX_CHARS, draft: `reason ${id}` }),
    buttons(
      button(WORDING[kind].yes, "primary", { ...guard, value: "approve" }),
      button(WORDING[kind].no, "danger", { ...guard, value: "reject", formnovalidate: true }),
    ),
  ];
}

function outcome({ status, reason, decided_at, decided_by, lost }) {
  return h(
    "div.outcome",
    null,
    lost && alert(`Your answer was not used: this was already ${status}.`),
    h("p", null, h("strong", null, words(status)), decided_at && h("span.note", null, " ", time(decided_at))),
    decided_by && h("p", null, h("span.note", null, "By "), h("bdi", null, undisguised(decided_by))),
    reason && prose(reason),
  );
}
