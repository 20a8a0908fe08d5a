// Moves through a list of known length, in which any position can be asked for.

import { button, el, setText } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";

/**
 * @param {number} pageSize
 * @param {(offset: number) => void} onTurn
 */
export function rangePager(pageSize, onTurn) {
  let offset = 0;
  let total = 0;
  const lastPage = () => Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;
  const hasEarlier = () => offset > 0;
  const hasLater = () => offset + pageSize < total;
  const moves = [
    { label: "First", isPossible: hasEarlier, target: () => 0 },
    {
      label: "Previous",
      isPossible: hasEarlier,
      target: () => Math.max(0, Math.min(offset - pageSize, lastPage())),
    },
    { label: "Next", isPossible: hasLater, target: () => offset + pageSize },
    { label: "Last", isPossible: hasLater, target: lastPage },
  ].map(({ label, isPossible, target }) => ({
    isPossible,
    control: button(label, () => isPossible() && onTurn(target())),
  }));
  // It changes with every poll, which a screen reader should not announce.
  const position = el("span");
  const controls = moves.map((move) => move.control);
  const element = el("div", { class: "pager range-pager" }, position, ...controls);

  return {
    element,
    /**
     * @param {number} shownOffset
     * @param {number} length
     */
    update(shownOffset, length) {
      offset = shownOffset;
      total = length;
      element.hidden = !hasEarlier() && !hasLater();
      for (const { control, isPossible } of moves) control.ariaDisabled = String(!isPossible());
      const range = `${formatCount(offset + 1)}–${formatCount(Math.min(offset + pageSize, total))}`;
      setText(position, offset < total ? `${range} of ${formatCount(total)}` : "");
    },
  };
}
