// Whom a campaign is for.

/** @import { Audience, TagFilter } from "../lib/replies.js" */

import { TAG_LISTS } from "../campaigns/plan.js";
import { el } from "../lib/dom.js";
import { choiceEntry, entry, Mistake, NAME_LIKE, row } from "./entry.js";

export function audienceFields() {
  /** @type {Audience} */
  let given = "all";
  const kind = choiceEntry("Send to", { all: "All users", tags: "Users with certain tags" });
  // A tag may hold a comma or a space.
  const box = () => el("textarea", { rows: "2", placeholder: "One tag a line", ...NAME_LIKE });
  const lists = {
    all: entry("With all of these tags", box()),
    any: entry("With any of these tags", box()),
    none: entry("With none of these tags", box()),
  };
  const tagRow = row(lists.all, lists.any, lists.none);
  const listNote = el("p", {}, "It goes to an uploaded list, which cannot be changed here.");
  const arrange = () => (tagRow.hidden = kind.control.value !== "tags");
  kind.control.addEventListener("input", arrange);

  /** @param {keyof TagFilter} list */
  const givenTags = (list) => (typeof given === "string" ? [] : (given.tags[list] ?? []));

  /** @param {keyof TagFilter} list */
  function readTags(list) {
    if (!lists[list].isTouched()) return givenTags(list);
    const lines = lists[list].control.value.split("\n");
    // Spaces come along when a tag is pasted, but one that the campaign has may really end in one.
    const tags = lines.map((line) => (givenTags(list).includes(line) ? line : line.trim()));
    return [...new Set(tags)].filter(Boolean);
  }

  return {
    element: el("div", { class: "stack" }, row(kind), tagRow, listNote),
    /** @param {Audience} audience */
    fill(audience) {
      given = audience;
      const hasTags = TAG_LISTS.some((list) => givenTags(list).length > 0);
      kind.fill(hasTags ? "tags" : "all");
      for (const list of TAG_LISTS) lists[list].fill(givenTags(list).join("\n"));
      kind.element.hidden = audience === "list";
      listNote.hidden = audience !== "list";
      arrange();
    },
    /** @returns {Audience} */
    read() {
      if (given === "list") return given;
      if (kind.control.value === "all") return "all";
      const chosen = TAG_LISTS.filter((list) => readTags(list).length > 0);
      // The node would take that for everybody.
      if (chosen.length === 0) throw new Mistake(lists.all, "Give a tag, or send to all users.");
      return { tags: Object.fromEntries(chosen.map((list) => [list, readTags(list)])) };
    },
    /** Where the node's complaint about a field belongs. */
    places: { ...lists, tags: kind, audience: kind },
  };
}
