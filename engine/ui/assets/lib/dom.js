// Builds elements. Strings only ever become text nodes, so no name can turn into markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {(Node | string)[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Node[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`index.html has no #${id}`);
  return element;
}

/**
 * Leaves equal text alone, which keeps a selection and spares screen readers a repeat.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} label
 * @param {() => void} onClick
 * @param {Record<string, string>} [attributes]
 */
export function button(label, onClick, attributes = {}) {
  const element = el("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * @param {string} className
 * @param {() => void} onSubmit
 * @param {(Node | string)[]} children
 */
export function form(className, onSubmit, ...children) {
  const element = el("form", { class: className, autocomplete: "off" }, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    onSubmit();
  });
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return el("label", { class: "field" }, el("span", {}, label), control);
}

/**
 * Text that a caller chose, isolated so that its writing direction cannot reorder its neighbours.
 * @param {string} text
 */
export function callerText(text) {
  return el("bdi", { class: "name" }, text);
}

/**
 * A link whose text a caller chose.
 * @param {string} text
 * @param {string} href
 */
export function callerLink(text, href) {
  return el("a", { class: "name", dir: "auto", href, title: text }, text);
}

/** @param {string} lane */
export function laneTag(lane) {
  return el("span", { class: "lane", "data-lane": lane }, lane);
}

/**
 * @param {string} title
 * @param {string} summary
 * @param {Node[]} children
 */
export function section(title, summary, ...children) {
  const header = el("header", {}, el("h2", {}, title), el("p", {}, summary));
  return el("section", { class: "panel", "aria-label": title }, header, ...children);
}
