// Tables whose rows turn into labelled cards on a narrow screen.

import { el } from "./dom.js";

/** @typedef {{ title: string, isNumeric?: boolean }} Column */

/** @param {Column} column */
const classOf = (column) => (column.isNumeric ? "numeric" : "");

/**
 * @param {string} className
 * @param {Column[]} columns
 * @param {HTMLTableSectionElement} body
 */
export function table(className, columns, body) {
  const headings = columns.map((column) =>
    el("th", { scope: "col", class: classOf(column) }, column.title),
  );
  const head = el("thead", {}, el("tr", {}, ...headings));
  return el("table", { class: `card ${className}` }, head, body);
}

/**
 * @param {Column[]} columns
 * @param {(Node | string)[][]} cells The first names the row.
 */
export function tableRow(columns, cells) {
  const elements = columns.map((column, index) => {
    const content = cells[index] ?? [];
    return index === 0
      ? el("th", { scope: "row" }, ...content)
      : el("td", { class: classOf(column), "data-label": column.title }, ...content);
  });
  return el("tr", {}, ...elements);
}
