// A large number in a card of totals, with its title above and a remark below.

import { el, setText } from "./dom.js";
import { formatCount } from "./format.js";

/**
 * @param {string} title
 * @param {Record<string, string>} [attributes] Of the number.
 */
export function figure(title, attributes = {}) {
  const number = el("strong", attributes);
  const remark = el("small");
  return {
    element: el("div", {}, el("dt", {}, title), el("dd", {}, number, remark)),
    /**
     * @param {number} value
     * @param {string} [remarkText]
     */
    update(value, remarkText = "") {
      setText(number, formatCount(value));
      setText(remark, remarkText);
    },
  };
}
