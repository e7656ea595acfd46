// Builds elements. A string always becomes a text node, so no value is ever read as markup.
/* exported byId, element, button, table, messageOf, pause */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
function byId(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`The page has no ${type.name} #${id}.`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Record<string, string>} attributes
 */
function button(label, action, attributes = {}) {
  const made = element("button", attributes, label);
  made.addEventListener("click", () => action());
  return made;
}

/**
 * Each cell carries its heading, which the style shows where rows are stacked.
 * @template T
 * @param {T[]} items
 * @param {Record<string, (item: T) => Child>} columns
 * @param {(item: T) => string} keyOf tells a row from the others, also after a refresh
 */
function table(items, columns, keyOf) {
  const headings = Object.keys(columns).map((name) => element("th", { scope: "col" }, name));
  const rows = items.map((item) => {
    const cells = Object.entries(columns).map(([name, cell]) => element("td", { "data-label": name }, cell(item)));
    return element("tr", { "data-key": keyOf(item) }, ...cells);
  });
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {number} length in milliseconds */
function pause(length) {
  return new Promise((resolve) => setTimeout(resolve, length));
}
