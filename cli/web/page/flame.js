// flame.js - one flame graph on the page, as the pointer and the keyboard work it.
//
// The canvas is only as large as its scrolling frame: a thousand rows would exceed the size that
// browsers allow.

import { boxFigures, boxRemark, boxSentence } from "./describe.js";
import { byId, make, oncePerFrame, prepareCanvas } from "./dom.js";
import { layOut, Painter, ROW_HEIGHT } from "./painter.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Box } from "./calltree.js" */
/** @import { Tile } from "./painter.js" */
/** @import { Search } from "./search.js" */

/**
 * @typedef {object} FlameOptions
 * @property {boolean} growsUp The root is at the bottom.
 * @property {(box: Box) => void} onZoom
 * @property {(box: Box) => void} onInspect
 */

export class Flame {
  /** @type {Box | undefined} */
  #zoomed;
  /** @type {Box | undefined} Where the keyboard is. */
  #cursor;
  /** @type {Box | undefined} */
  #hovered;
  /** @type {Search | undefined} */
  #search;
  /** @type {Tile[][]} */
  #rows = [];
  #canvas = make("canvas", {});
  #sheet = make("div", {}, this.#canvas);
  #frame;
  #options;
  #repaint = oncePerFrame(() => this.#paint());

  /**
   * @param {HTMLElement} frame
   * @param {FlameOptions} options
   */
  constructor(frame, options) {
    this.#frame = frame;
    this.#options = options;
    frame.append(this.#sheet);
    new ResizeObserver(() => this.#resize()).observe(frame);
    for (const type of ["scroll", "focus", "blur"]) frame.addEventListener(type, this.#repaint);
    frame.addEventListener("keydown", (event) => this.#pressKey(event));

    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", () => this.#hover(undefined));
    this.#canvas.addEventListener("click", (event) => this.#click(event, options.onZoom));
    this.#canvas.addEventListener("contextmenu", (event) => this.#click(event, options.onInspect));
  }

  /**
   * @param {Box} zoomed
   * @param {Search | undefined} search
   */
  show(zoomed, search) {
    this.#search = search;
    if (zoomed !== this.#zoomed) {
      if (zoomed.tree !== this.#zoomed?.tree) this.#frame.scrollTop = 0;
      this.#zoomed = this.#cursor = zoomed;
      this.#hovered = undefined;
      hideTooltip();
      this.#layOut();
      this.#reveal(zoomed.depth + 8);
      this.#reveal(zoomed.depth - 1);
    }
    this.#paint();
  }

  #resize() {
    this.#layOut();
    if (this.#options.growsUp && this.#cursor) this.#reveal(this.#cursor.depth - 1);
    this.#paint();
  }

  #layOut() {
    const zoomed = this.#zoomed;
    this.#rows = zoomed?.width ? layOut(zoomed, this.#frame.clientWidth) : [];
    this.#sheet.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
  }

  /** @param {number} depth */
  #topOf(depth) {
    if (!this.#options.growsUp) return depth * ROW_HEIGHT;
    const bottom = Math.max(this.#rows.length * ROW_HEIGHT, this.#frame.clientHeight);
    return bottom - (depth + 1) * ROW_HEIGHT;
  }

  /** @param {number} depth */
  #reveal(depth) {
    const top = this.#topOf(Math.max(0, Math.min(depth, this.#rows.length - 1)));
    const least = top + ROW_HEIGHT - this.#frame.clientHeight;
    this.#frame.scrollTop = Math.min(top, Math.max(least, this.#frame.scrollTop));
  }

  #paint() {
    const { clientWidth, clientHeight, scrollTop } = this.#frame;
    const context = prepareCanvas(this.#canvas, clientWidth, clientHeight);
    if (!this.#zoomed) return;

    const painter = new Painter(context, this.#zoomed, this.#search);
    const cursor = this.#frame.matches(":focus-visible") ? this.#cursor : undefined;
    this.#rows.forEach((row, depth) => {
      const y = this.#topOf(depth) - scrollTop;
      if (y <= -ROW_HEIGHT || y >= clientHeight) return;
      for (const tile of row) {
        painter.paint(tile, y);
        if (tile.isRest) continue;
        if (tile.box === cursor) painter.outline(tile, y, 2);
        else if (tile.box.fn === this.#hovered?.fn) painter.outline(tile, y, 1);
      }
    });
  }

  /** @param {MouseEvent} event */
  #tileUnder({ offsetX, offsetY }) {
    const rowsDown = (offsetY + this.#frame.scrollTop - this.#topOf(0)) / ROW_HEIGHT;
    const depth = Math.floor(rowsDown) * (this.#options.growsUp ? -1 : 1);
    return this.#rows[depth]?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
  }

  /** @param {MouseEvent | undefined} event */
  #hover(event) {
    const tile = event && this.#tileUnder(event);
    this.#canvas.style.cursor = tile ? "pointer" : "";
    if (!event || !tile) hideTooltip();
    else if (tile.isRest)
      showTooltip(event, "Frames too narrow to draw", [], "Click for the widest");
    else showTooltip(event, tile.box.name, boxFigures(tile.box), boxRemark(tile.box));

    const hovered = tile?.isRest ? undefined : tile?.box;
    if (hovered === this.#hovered) return;
    this.#hovered = hovered;
    // The line stays when the pointer leaves, so that a name can be copied from it.
    if (hovered) byId("status").textContent = boxSentence(hovered);
    this.#repaint();
  }

  /**
   * @param {MouseEvent} event
   * @param {(box: Box) => void} action
   */
  #click(event, action) {
    const tile = this.#tileUnder(event);
    if (!tile) return;
    event.preventDefault();
    action(tile.box);
  }

  /** @param {KeyboardEvent} event */
  #pressKey(event) {
    const cursor = this.#cursor;
    if (!cursor || event.ctrlKey || event.metaKey || event.altKey) return;
    const [outwards, inwards] = this.#options.growsUp ? ["Down", "Up"] : ["Up", "Down"];
    /** @type {Record<string, () => void>} */
    const actions = {
      [`Arrow${outwards}`]: () => this.#moveCursor(cursor.parent),
      [`Arrow${inwards}`]: () => this.#moveCursor(this.#firstChild(cursor)),
      ArrowLeft: () => this.#moveCursor(this.#beside(cursor, -1)),
      ArrowRight: () => this.#moveCursor(this.#beside(cursor, 1)),
      Enter: () => this.#options.onZoom(cursor),
      Backspace: () => this.#options.onZoom(this.#zoomed?.parent ?? cursor.path()[0]),
      f: () => this.#options.onInspect(cursor),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {Box} box */
  #firstChild(box) {
    return this.#rows[box.depth + 1]?.find((tile) => tile.box.parent === box)?.box;
  }

  /**
   * @param {Box} box
   * @param {number} step
   */
  #beside(box, step) {
    const row = this.#rows[box.depth] ?? [];
    return row[row.findIndex((tile) => tile.box === box) + step]?.box;
  }

  /** @param {Box | undefined} box */
  #moveCursor(box) {
    if (!box) return;
    this.#cursor = box;
    byId("status").textContent = boxSentence(box);
    this.#reveal(box.depth);
    this.#repaint();
  }
}
