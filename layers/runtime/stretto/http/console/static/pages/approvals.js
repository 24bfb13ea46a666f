// The inbox of approvals.

import { get, getAll } from "../lib/api.js";
import { refresh } from "../lib/dom.js";
import { between, count, words } from "../lib/format.js";
import { Deck, approvalRequest } from "../parts/deck.js";
import { button, buttons } from "../parts/forms.js";
import { empty, filter, heading, link, pager } from "../parts/widgets.js";

const CLOSED = ["approved", "rejected", "expired", "cancelled"];
const CARDS_AT_ONCE = 100;

// As the audit log links to it.
function oneApproval(id) {
  const deck = new Deck();
  async function load() {
    // A pending card that is left out is read again.
    await deck.update(deck.has(id) ? [] : [approvalRequest(id, await get(`approvals/${id}`))]);
    return deck.hasPending && 4;
  }
  const head = () => heading("Approval", { above: link("approvals", "Approvals") });
  return { title: () => "Approval", load, head, body: () => deck.draw({ canClear: false }) };
}

export default function approvalsPage({ id, query }) {
  if (id) return oneApproval(id);
  const status = query.status || "pending";
  const deck = new Deck();
  let room = CARDS_AT_ONCE;
  let next, leftOut;

  const show = (approvals) => deck.update(approvals.map((approval) => approvalRequest(approval.id, approval)));

  // All are read, since the API lists them by age and the next to expire can be any.
  async function loadPending() {
    const all = await getAll("approvals", { status, limit: CARDS_AT_ONCE });
    const byUrgency = all.toReversed().sort((one, other) => between(other.expires_at, one.expires_at));
    const shown = byUrgency.filter(({ id }, place) => place < room || deck.has(id));
    await show(shown);
    leftOut = all.length - shown.length;
    return 4 * Math.max(1, all.length / CARDS_AT_ONCE);
  }

  async function loadClosed() {
    const { data, next_page } = await get("approvals", { status, page: query.page, limit: 25 });
    await show(data);
    next = next_page;
    return 15;
  }

  function showMore() {
    room += CARDS_AT_ONCE;
    refresh();
  }

  function head() {
    const options = [["", "Pending"], ...CLOSED.map((name) => [name, words(name)])];
    return heading("Approvals", { actions: filter("Status", "status", options, "approvals", query) });
  }

  function nothing() {
    if (status !== "pending") return empty(`No ${status} approvals`, "Choose another status to see the rest.");
    return empty("Nothing is waiting for you", "A call that needs a person's decision or input will appear here.");
  }

  const body = () => [
    deck.draw({ canClear: status === "pending" }) || nothing(),
    leftOut > 0 && buttons(button(`Show more (${count(leftOut)} expire later)`, "", { onclick: showMore })),
    pager("approvals", query, next),
  ];

  return { title: () => "Approvals", load: status === "pending" ? loadPending : loadClosed, head, body };
}
