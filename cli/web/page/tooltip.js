// tooltip.js - shows a card of details beside the pointer.

import { byId, make } from "./dom.js";

const TOOLTIP_OFFSET = 14;

/**
 * @param {{ clientX: number, clientY: number }} pointer
 * @param {string} title
 * @param {(Node | string)[][]} rows
 * @param {string} remark
 */
export function showTooltip(pointer, title, rows, remark = "") {
  const card = byId("tooltip");
  const lines = rows.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell))));
  card.replaceChildren(
    make("b", {}, title),
    make("table", {}, ...lines),
    make("small", {}, remark),
  );
  card.hidden = false;

  const below = pointer.clientY + TOOLTIP_OFFSET;
  const above = pointer.clientY - TOOLTIP_OFFSET - card.offsetHeight;
  const left = Math.min(pointer.clientX + TOOLTIP_OFFSET, innerWidth - card.offsetWidth - 4);
  card.style.left = `${Math.max(0, left)}px`;
  card.style.top = `${below + card.offsetHeight < innerHeight ? below : Math.max(0, above)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
