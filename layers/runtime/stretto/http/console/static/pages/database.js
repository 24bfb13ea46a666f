// The database's collections, and the documents of one. Nothing here changes them.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Search, nextPager } from "../parts/search.js";
import { glimpse, undisguised, value } from "../parts/values.js";
import { empty, fold, heading, link, table } from "../parts/widgets.js";

const FILTER = {
  name: "filter",
  label: "Filter",
  placeholder: '{"status": "paid", "total": {"$gt": 100}}',
  isWide: true,
};

function size(bytes) {
  const [unit, name] = [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
  ].find(([unit]) => bytes >= unit) ?? [1, "bytes"];
  return `${count(Number((bytes / unit).toFixed(1)))} ${name}`;
}

const COLUMNS = {
  Collection: ({ name }) => link(`database/${name}`, name),
  Documents: (collection) => count(collection.document_count),
  Size: (collection) => size(collection.size_bytes),
};

export default function databasePage({ id, query }) {
  return id ? collectionPage(id, query) : listPage(query);
}

function listPage(query) {
  let listed;

  async function load() {
    listed = await get("database/collections", { page: query.page });
  }

  function body() {
    const how = [
      "Agents fill it with ",
      h("code", null, "db_insert"),
      ", and so does ",
      h("code", null, "stretto data import"),
      ".",
    ];
    const nothing =
      query.page || listed.next_page ? empty("No collections on this page") : empty("The database is empty", how);
    return [
      h(
        "div.figures",
        null,
        table("Collections", COLUMNS, listed.data, ({ name }) => name, nothing),
      ),
      nextPager("database", query, listed.next_page),
    ];
  }

  return { title: () => "Database", load, head: () => heading("Database"), body };
}

function documentRow(document) {
  const { _id, _created_at, _updated_at, ...own } = document;
  const summary = [h("code.one-line", null, undisguised(_id)), h("span.note.one-line", null, glimpse(own))];
  return h(
    "li",
    { key: _id },
    fold(_id, summary, () => value(`Document ${_id}`, document)),
  );
}

function collectionPage(name, query) {
  const path = `database/${name}`;
  const search = new Search(path, query);
  let listed;

  async function load() {
    const asked = { filter: query.filter, page: query.page, limit: 25 };
    listed = await search.run(get(`database/collections/${encodeURIComponent(name)}/documents`, asked));
  }

  function nothing() {
    if (listed.next_page) return empty("No match so far", "Go on with Next.");
    return query.filter || query.page
      ? empty("No documents match", link(path, "Show all"))
      : empty("This collection is empty");
  }

  function body() {
    if (search.problem) return null;
    const { data, searched, next_page } = listed;
    const end = next_page
      ? [", up to ", h("code", null, undisguised(next_page)), "."]
      : ". There are no more to search.";
    return [
      query.filter && searched > 0 && h("p.note", { role: "status" }, `Documents searched: ${count(searched)}`, end),
      data.length ? h("ol.card.records", { "aria-label": "Documents" }, data.map(documentRow)) : nothing(),
      nextPager(path, query, next_page),
    ];
  }

  const head = () => [
    heading(name, { above: link("database", "Database") }),
    search.draw([FILTER], { blame: "filter" }),
  ];
  return { title: () => name, load, head, body };
}
