// Pages describe their elements, and `render` changes only what differs. So a refresh leaves alone what is
// typed, focused, opened or selected. Anything that `h` or `stateful` did not make becomes a text node.

class Described {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

// `name` is a tag and its classes, as in "p.note". A `key` tells the items of a list apart. A `ref` is called with
// the element at each render, for a library that draws into it. A new element is not yet on the page then.
export function h(name, props, ...children) {
  return new Described({ name, props: props ?? {}, children, key: props?.key });
}

// `build` gets an object that lasts as long as its element is on the page.
export function stateful(key, build) {
  return new Described({ name: "", key, build });
}

const mounted = new WeakMap();

export function render(parent, children) {
  const before = mounted.get(parent) ?? new Map();
  const now = new Map();
  for (const [slot, child] of slots(children)) now.set(slot, update(before.get(slot) ?? { state: {} }, child));
  for (const [slot, { node }] of before) if (!now.has(slot)) node.remove();
  let next = parent.firstChild;
  for (const { node } of now.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  mounted.set(parent, now);
}

// An empty child keeps its position, so that its siblings stay themselves when it comes or goes.
function* slots(children, path = "") {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* slots(child, `${path}${index}/`);
    else if (child instanceof Described) yield [`${path}${child.key ?? index}:${child.name}`, child];
    else if (child || child === 0) yield [`${path}${index}`, String(child)];
  }
}

function update(entry, child) {
  if (typeof child === "string") {
    entry.node ??= document.createTextNode("");
    if (entry.node.textContent !== child) entry.node.textContent = child;
    return entry;
  }
  const { name, props, children } = child.build ? child.build(entry.state) : child;
  if (!entry.node) {
    const [tag, ...classes] = name.split(".");
    entry.node = document.createElement(tag);
    entry.node.classList.add(...classes);
  }
  for (const prop of Object.keys({ ...entry.props, ...props })) {
    if (!["key", "ref"].includes(prop) && props[prop] !== entry.props?.[prop]) set(entry.node, prop, props[prop]);
  }
  entry.props = props;
  render(entry.node, children);
  props.ref?.(entry.node);
  return entry;
}

function set(node, prop, value) {
  if (prop.startsWith("on") || prop === "selected") node[prop] = value;
  else if (prop === "value" && node.type === "textarea") setText(node, value ?? "");
  else if (prop.startsWith("--")) node.style.setProperty(prop, value);
  else if (value == null || value === false) node.removeAttribute(prop);
  else node.setAttribute(prop, value === true ? "" : value);
}

// Setting what is already there would break off a character that is being composed.
function setText(field, text) {
  if (field.value !== text) field.value = text;
}

// The shell listens for these: `redraw` after a change of state, and `refresh` to ask the API again.
export const redraw = () => dispatchEvent(new Event("redraw"));
export const refresh = () => dispatchEvent(new Event("refresh"));

export function announce(text) {
  document.getElementById("announcer").textContent = text;
}
