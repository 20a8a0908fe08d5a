// Keeps a list's elements from one poll to the next, and with them focus and half-typed text.

/**
 * @template Item
 * @typedef {{ element: Element, update(item: Item): void }} Row
 */

/**
 * @template Item
 * @param {Element} parent
 * @param {(item: Item) => unknown} identify
 * @param {(item: Item) => Row<Item>} create
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, identify, create) {
  /** @type {Map<string, Row<Item>>} */
  let rows = new Map();
  return (items) => {
    const previous = rows;
    rows = new Map();
    for (const item of items) {
      let key = JSON.stringify(identify(item));
      while (rows.has(key)) key += "+";
      const row = previous.get(key) ?? create(item);
      row.update(item);
      rows.set(key, row);
    }
    // Moving an element takes its focus away, so removals come first and the rest stay put.
    for (const [key, row] of previous) if (!rows.has(key)) row.element.remove();
    let position = parent.firstElementChild;
    for (const { element } of rows.values()) {
      if (element === position) position = element.nextElementSibling;
      else parent.insertBefore(element, position);
    }
  };
}
