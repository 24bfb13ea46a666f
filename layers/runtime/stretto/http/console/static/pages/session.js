// One multi-agent session: its threads side by side, their requests, and a box to write in.

import { may } from "../lib/access.js";
import { get, getAll, post, withQuery } from "../lib/api.js";
import { announce, h, refresh } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { Deck } from "../parts/deck.js";
import { Refusal, action, button, buttons, drafts, field, form, sendOnControlEnter } from "../parts/forms.js";
import { conversation } from "../parts/thread-events.js";
import { ThreadLog } from "../parts/thread-log.js";
import { asContent, requestsOf } from "../parts/thread-requests.js";
import { badge, facts, heading, link, notice, time } from "../parts/widgets.js";
import { statusOf, tokensOf } from "./sessions.js";

// A session can have had 1,000 threads, and each takes a request.
const ARCHIVED_AT_ONCE = 8;
const BLOCKED = "Answer the requests above first, or interrupt the session.";

// By thread id. An agent's second thread is "name #2".
function namesOf(threads) {
  const seen = new Map();
  function name({ id, agent_name }) {
    seen.set(agent_name, (seen.get(agent_name) ?? 0) + 1);
    return [id, seen.get(agent_name) > 1 ? `${agent_name} #${seen.get(agent_name)}` : agent_name];
  }
  return new Map(threads.map(name));
}

export default function sessionPage({ id }) {
  const deck = new Deck();
  const draft = `message ${id}`;
  let session, threads, names, unsent;
  let logs = new Map();
  let archivedShown = ARCHIVED_AT_ONCE;

  async function load() {
    const before = session && status();
    const found = await get(`sessions/${id}`);
    const all = await getAll(`sessions/${id}/threads`);
    const [shown, named] = [new Map(), namesOf(all)];
    for (const [place, thread] of all.entries()) {
      if (thread.status === "terminated" && place >= archivedShown && !logs.has(thread.id)) continue;
      shown.set(thread.id, logs.get(thread.id) ?? new ThreadLog(thread));
      await shown.get(thread.id).update(thread);
    }
    await deck.update([...shown].flatMap(([threadId, log]) => requestsOf(log, named.get(threadId), send)));
    [session, threads, names, logs] = [found, all, named, shown];
    if (before && before !== status()) announce(`Session: ${status().replaceAll("_", " ")}`);
    if (session.archived_at && !deck.hasPending) return null;
    return session.status === "running" ? 1.5 : 5;
  }

  const isBlocked = () => [...logs.values()].some((log) => log.openCalls.length);
  const status = () => statusOf(session, isBlocked(), session.last_stop_reason);
  const nameOf = (threadId) => names.get(threadId) ?? "a new thread";
  const turnsOf = (thread) => withQuery("runs", { session: id, thread: thread.id });

  async function send(event, headers) {
    try {
      return (await post(`sessions/${id}/events`, { events: [event] }, headers)).data[0];
    } catch (error) {
      // The API words these for a program, with the ids of events and the paths of fields.
      if (!error.message.includes("waiting on responses")) throw new Error(error.message.replace(/^events\.\S+ /, ""));
      const stale = session;
      throw new Refusal(BLOCKED, () => session === stale || isBlocked());
    } finally {
      refresh();
    }
  }

  async function sendMessage({ message }) {
    if (!message.trim()) throw new Error("Write a message first.");
    // With the same key, sending again after a lost answer makes one message.
    if (unsent?.message !== message) unsent = { message, key: crypto.randomUUID() };
    await send({ type: "user.message", content: asContent(message) }, { "Idempotency-Key": unsent.key });
    unsent = null;
    if (drafts.get(draft) === message) drafts.delete(draft);
    announce("Message sent");
  }

  function interrupt(label, kind, currentStatus, session_thread_id) {
    const applies = () => ["running", "needs_an_answer"].includes(currentStatus());
    if (!may("sessions:write")) return null;
    return action(label, kind, applies, () => send({ type: "user.interrupt", session_thread_id }));
  }

  function column(log) {
    const { thread } = log;
    const name = nameOf(thread.id);
    const threadStatus = () => statusOf(log.thread, log.openCalls.length > 0, log.stopReason);
    function showEarlier() {
      log.wantsEarlier = true;
      refresh();
    }
    return h(
      "section.card.thread",
      { key: thread.id, "aria-label": `Thread of ${name}` },
      h(
        "header",
        null,
        h("div.title", null, h("h2.one-line", { title: thread.id }, name), badge(threadStatus())),
        h("span.note.one-line", null, link(turnsOf(thread), "Turns"), ` · ${tokensOf(thread)} tokens`),
        interrupt("Interrupt", "quiet", threadStatus, thread.id),
      ),
      h(
        "div.scroller",
        { tabindex: 0, role: "group", "aria-label": "Events" },
        h(
          "div",
          null,
          log.earlier && button("Show earlier events", "quiet", { onclick: showEarlier }),
          log.events.length ? conversation(log, nameOf) : h("p.note", null, "Nothing has been said yet."),
        ),
      ),
    );
  }

  function showMore() {
    archivedShown = threads.findIndex((thread) => !logs.has(thread.id)) + ARCHIVED_AT_ONCE;
    refresh();
  }

  function body() {
    const above = [link("sessions", "Sessions"), " / ", h("code", null, id)];
    const actions = interrupt("Interrupt all", "danger", status);
    const message = { name: "message", draft, rows: 2, required: true, onkeydown: sendOnControlEnter };
    const composer = form(
      "message",
      sendMessage,
      field(`Message to ${session.agent.name}`, "textarea", message),
      buttons(button("Send", "primary")),
    );
    return [
      heading(session.title || session.agent.name, { above, beside: badge(status()), actions }),
      deck.draw(),
      facts({
        Created: time(session.created_at),
        Threads: count(threads.length),
        "Working time": duration(session.stats.active_seconds * 1000),
        Tokens: tokensOf(session),
        Turns: link(turnsOf(threads[0]), `Runs of ${session.agent.name}`),
      }),
      h("div.threads", { "data-may-grow": Boolean(session.agent.multiagent) }, [...logs.values()].map(column)),
      threads.length > logs.size && buttons(button("Show more archived threads", "", { onclick: showMore })),
      session.archived_at
        ? notice("plain", "This session is archived, and takes no more messages.")
        : may("sessions:write") && h("div.card.composer", null, composer),
    ];
  }

  return { title: () => session?.title || "Session", load, body };
}
