// Builds elements. A string always becomes a text node, so nothing from the cluster is ever read as markup.

export const byId = (id) => document.getElementById(id);

const shown = (children) => children.flat(Infinity).filter((each) => each || each === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...shown(children));
  return element;
}

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the content, and hands the keyboard's focus on to the new element with the same `data-key`. */
export function show(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...shown(children));
  refocus(parent, key);
}

export function refocus(parent, key) {
  if (key) parent?.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}
