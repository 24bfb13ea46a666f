// Retrieval's namespaces, the entries of one, and an entry's text. Nothing here changes them.

import { get, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Search, nextPager } from "../parts/search.js";
import { glimpse, tooLarge, undisguised, value } from "../parts/values.js";
import { card, empty, facts, heading, link, table } from "../parts/widgets.js";

const BY_ID_ONLY = "This finds entries by their ids. To search by meaning, run an agent that has retrieval_query.";

const shown = (namespace) => (namespace ? undisguised(namespace) : "(root)");
const entriesOf = (namespace) => withQuery("retrieval/entries", { namespace });
const hasMetadata = (entry) => Object.keys(entry.metadata ?? {}).length > 0;

const NAMESPACES = {
  Namespace: ({ name }) => link(entriesOf(name), shown(name)),
  Entries: (namespace) => count(namespace.entry_count),
};
const ENTRIES = {
  Entry: (entry) => [
    link(
      withQuery("retrieval/entry", { namespace: entry.namespace, entry_id: entry.entry_id }),
      undisguised(entry.entry_id),
    ),
    hasMetadata(entry) && h("p.note.one-line", null, glimpse(entry.metadata)),
  ],
  Passages: (entry) => count(entry.chunk_count),
};

export default function retrievalPage({ id, query }) {
  if (id === "entry") return entryPage(query);
  if (id === "entries") {
    const nothing = empty("No entries match", BY_ID_ONLY);
    const about = {
      title: shown(query.namespace),
      above: link("retrieval", "Retrieval"),
      label: "Id starts with",
      nothing,
    };
    return listPage("retrieval/entries", "retrieval/entries", query, ENTRIES, about);
  }
  const how = [
    "Agents store entries with ",
    h("code", null, "retrieval_store"),
    ", and so does ",
    h("code", null, "stretto data ingest"),
    ".",
  ];
  const nothing = query.prefix || query.page ? empty("No namespaces match") : empty("Retrieval has no entries", how);
  return listPage("retrieval", "retrieval/namespaces", query, NAMESPACES, {
    title: "Retrieval",
    label: "Name starts with",
    nothing,
  });
}

function listPage(path, route, query, columns, { title, above, label, nothing }) {
  const search = new Search(path, query);
  let listed;

  async function load() {
    listed = await search.run(get(route, { namespace: query.namespace, prefix: query.prefix, page: query.page }));
  }

  const head = () => [heading(title, { above }), search.draw([{ name: "prefix", label, isWide: true }])];
  const body = () =>
    !search.problem && [
      h(
        "div.figures",
        null,
        table(title, columns, listed.data, (row) => row.entry_id ?? row.name, nothing),
      ),
      nextPager(path, query, listed.next_page),
    ];
  return { title: () => title, load, head, body };
}

function entryPage({ namespace, entry_id = "" }) {
  let entry;

  async function load() {
    entry = await get("retrieval/entry", { namespace, entry_id });
  }

  const above = [link("retrieval", "Retrieval"), " / ", link(entriesOf(namespace), shown(namespace))];
  const body = () => [
    facts({ Passages: count(entry.chunk_count), Characters: entry.content && count(entry.content.length) }),
    h(
      "div.whole",
      null,
      card("Text", entry.links?.content ? tooLarge(entry.links.content) : value("The entry's text", entry.content)),
    ),
    hasMetadata(entry) && card("Metadata", value("The entry's metadata", entry.metadata)),
  ];
  return { title: () => entry_id, load, head: () => heading(undisguised(entry_id) || "Entry", { above }), body };
}
