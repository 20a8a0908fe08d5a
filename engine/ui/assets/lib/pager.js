// Steps through pages. The API's cursors only lead forward, so the way back is remembered.

import { button, el, setText } from "./dom.js";

/**
 * @param {string} backLabel
 * @param {string} forwardLabel
 * @param {() => void} onTurn
 */
export function pager(backLabel, forwardLabel, onTurn) {
  /** @type {string[]} */
  let cursors = [];
  /** @type {string | null} */
  let next = null;
  const position = el("span", { role: "status" });
  const back = button(backLabel, () => cursors.length > 0 && turnTo(cursors.slice(0, -1)));
  const forward = button(forwardLabel, () => next !== null && turnTo([...cursors, next]));
  const element = el("div", { class: "pager", hidden: "" }, back, position, forward);

  /** @param {string[]} trail */
  function turnTo(trail) {
    cursors = trail;
    next = null;
    onTurn();
    element.closest("section")?.scrollIntoView();
  }

  return {
    element,
    cursor: () => cursors.at(-1),
    reset() {
      cursors = [];
      next = null;
      element.hidden = true;
    },
    /** @param {string | null} nextCursor */
    update(nextCursor) {
      next = nextCursor;
      element.hidden = cursors.length === 0 && next === null;
      // A button that is really disabled would drop the keyboard's focus on the last page.
      back.ariaDisabled = String(cursors.length === 0);
      forward.ariaDisabled = String(next === null);
      setText(position, `Page ${cursors.length + 1}`);
    },
  };
}
