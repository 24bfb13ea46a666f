// A search form whose values live in the address, so that a search can be bookmarked and Back undoes it.

import { withQuery } from "../lib/api.js";
import { h, redraw, refresh } from "../lib/dom.js";
import { button } from "./forms.js";
import { alert, go } from "./widgets.js";

const MINUTE_MS = 60_000;
const wide = matchMedia("(width >= 44rem)");
wide.addEventListener("change", redraw);

// The address has times in UTC, and the field in the browser's zone.
function local(iso) {
  const date = new Date(iso);
  return Number.isNaN(Number(date))
    ? ""
    : new Date(date - date.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);
}

export const timeField = (name, label, parameter) => ({ name, label, parameter, type: "datetime-local" });

// A field for each of these labels, and for any other in the address.
export function labelFields(names, query) {
  const asked = Object.keys(query).filter((name) => name.startsWith("label."));
  return [...new Set([...names.map((name) => `label.${name}`), ...asked])].map((name) => ({
    name,
    label: name.slice(6),
  }));
}

export const valuesOf = (fields, query) =>
  Object.fromEntries(fields.map(({ name, parameter }) => [parameter ?? name, query[name]]));

// One for each visit to a page. Each field is {name, label}, and may have `options`, `parameter` (its name in the API's
// errors), `isWide`, and attributes of its input.
export class Search {
  problem = null;
  #filled = new WeakSet();

  constructor(path, query) {
    Object.assign(this, { path, query });
  }

  // Returns the API's answer, or an empty page if it refuses the search, whose reason is then shown in the form.
  async run(request) {
    try {
      const answer = await request;
      this.problem = null;
      return answer;
    } catch (error) {
      if (error.status !== 400) throw error;
      this.problem = error.message;
      return { data: [], next_page: null };
    }
  }

  // `blame` is the field of a refusal that names none. With `folds`, a narrow screen hides an unused form.
  draw(fields, { blame, folds } = {}) {
    const named = ({ name, parameter }) => this.problem.startsWith(`${parameter ?? name} `);
    const faulty =
      this.problem && (fields.find(named) ?? fields.find(({ name }) => name === blame && this.query[name]));
    const cleared = { ...this.query, ...Object.fromEntries(fields.map(({ name }) => [name, null])), page: null };
    const isUsed = fields.some(({ name }) => this.query[name]);
    const form = h(
      "form.search",
      { role: "search", onsubmit: (event) => this.#submit(event, fields) },
      fields.map((field) => this.#field(field, field === faulty)),
      h(
        "div.actions",
        null,
        button("Search", "primary"),
        isUsed && h("a.button", { href: withQuery(`#/${this.path}`, cleared) }, "Clear"),
      ),
      this.problem && !faulty && alert(this.problem),
    );
    if (!folds) return h("div.card", null, form);
    return h(
      "details.card.searching",
      { open: wide.matches || isUsed || Boolean(this.problem) },
      h("summary", null, "Search"),
      form,
    );
  }

  #submit(event, fields) {
    event.preventDefault();
    const typed = new FormData(event.target);
    function entry({ name, type }) {
      const text = typed.get(name).trim();
      return [name, text && type === "datetime-local" ? new Date(text).toISOString() : text];
    }
    const before = location.href;
    go(this.path, { ...this.query, ...Object.fromEntries(fields.map(entry)), page: null });
    if (location.href === before) refresh();
  }

  #field({ label, options, parameter, isWide, ...props }, isFaulty) {
    const value = this.query[props.name] ?? "";
    // Once for each visit, so that an update leaves alone what is being typed.
    const ref = (node) => {
      if (!this.#filled.has(node)) node.value = props.type === "datetime-local" ? local(value) : value;
      this.#filled.add(node);
    };
    const fault = isFaulty && { "aria-invalid": "true", "aria-describedby": "search-problem" };
    const control = options
      ? h(
          "select",
          { ...props, ...fault, ref },
          options.map(([value, text]) => h("option", { key: value, value }, text)),
        )
      : h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props, ...fault, ref });
    const lead = `${parameter ?? props.name} `;
    const reason =
      isFaulty && (this.problem.startsWith(lead) ? `This ${this.problem.slice(lead.length)}` : this.problem);
    return h(
      "div",
      { key: props.name, "data-wide": isWide, "data-type": props.type },
      h("label.field", null, h("span", null, label), control),
      isFaulty && h("p.error", { id: "search-problem", role: "alert" }, reason),
    );
  }
}

// For lists in the order of their names. `pager` is for those by age.
export function nextPager(path, query, next) {
  const to = (page, text) => h("a.button", { href: withQuery(`#/${path}`, { ...query, page }) }, text);
  if (!query.page && !next) return null;
  return h("nav.pager", { "aria-label": "Pages" }, query.page && to(null, "First"), next && to(next, "Next"));
}
