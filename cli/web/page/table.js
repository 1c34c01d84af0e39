// table.js - the sortable table of functions, and the lists of one function's neighbours.

import { frameColour } from "./colours.js";
import { briefName } from "./describe.js";
import { byId, make, swatch } from "./dom.js";
import { changeState } from "./state.js";
import { formatChange, formatCount, formatDuration, formatShare } from "./units.js";

/** @import { Box } from "./calltree.js" */
/** @import { Profile, Weights } from "./profile.js" */
/** @import { Search } from "./search.js" */

/**
 * @typedef {object} Column
 * @property {string} key Names it in the URL.
 * @property {string} title
 * @property {(fn: number) => HTMLElement} cell
 * @property {(a: number, b: number) => number} compare Puts the most interesting first.
 */

const MAX_TABLE_ROWS = 100;
const MAX_NEIGHBOURS = 50;

/**
 * @param {Profile} profile
 * @param {number} fn
 */
function nameCell(profile, fn) {
  const name = profile.names[fn];
  const onclick = () => changeState({ fn: name, zoom: "", callers: "" });
  const button = make("button", { title: name, onclick }, briefName(name));
  button.prepend(swatch(frameColour(profile.kinds[fn])));
  return make("td", { className: "name" }, button);
}

/**
 * @param {number} ns
 * @param {number} wholeNs
 */
function timeCell(ns, wholeNs) {
  if (ns === 0) return make("td", { className: "noise" }, "–");
  const share = make("small", {}, formatShare(ns, wholeNs));
  const cell = make("td", { className: "time" }, formatDuration(ns), share);
  cell.style.setProperty("--share", `${(100 * ns) / (wholeNs || 1)}%`);
  return cell;
}

/**
 * @param {Profile} profile
 * @param {number} ns
 * @param {number} baselineNs
 */
function changeCell(profile, ns, baselineNs) {
  const className = profile.isNoise(ns, baselineNs) ? "noise" : ns > baselineNs ? "more" : "less";
  const title = `${formatDuration(baselineNs)} → ${formatDuration(ns)}`;
  return make("td", { className, title }, formatChange(ns - baselineNs));
}

/**
 * @param {Profile} profile
 * @param {string} key
 * @param {string} title
 * @param {Weights} weights
 * @returns {Column}
 */
function weightColumn(profile, key, title, { ns, baselineNs }) {
  if (!profile.isComparison) {
    const cell = (/** @type {number} */ fn) => timeCell(ns[fn], profile.total.ns[0]);
    return { key, title, cell, compare: (a, b) => ns[b] - ns[a] };
  }
  // Changes in either direction come first. The size of noise means nothing.
  const size = ns.map((time, fn) =>
    profile.isNoise(time, baselineNs[fn]) ? 0 : Math.abs(time - baselineNs[fn]),
  );
  return {
    key,
    title: `${title} change`,
    cell: (fn) => changeCell(profile, ns[fn], baselineNs[fn]),
    compare: (a, b) => size[b] - size[a],
  };
}

/**
 * @param {Profile} profile
 * @returns {Column[]}
 */
function columnsOf(profile) {
  const { names } = profile;
  return [
    {
      key: "name",
      title: "Function",
      cell: (fn) => nameCell(profile, fn),
      compare: (a, b) => Number(names[a] > names[b]) - Number(names[a] < names[b]),
    },
    weightColumn(profile, "self", "Self", profile.functionSelf),
    weightColumn(profile, "total", "Total", profile.functionTotal),
  ];
}

/**
 * @param {Column} column
 * @param {boolean} isSorted
 * @param {boolean} isReversed
 */
function headerCell({ key, title }, isSorted, isReversed) {
  const onclick = () => changeState({ sort: isSorted && !isReversed ? `-${key}` : key });
  const order = (key === "name") === isReversed ? "descending" : "ascending";
  const button = make("button", { id: `sort-${key}`, onclick }, title);
  return make("th", { ariaSort: isSorted ? order : "none" }, button);
}

/**
 * @param {Profile} profile
 * @param {Search | undefined} search
 * @param {string} sort A column's key, after "-" to reverse it.
 */
export function showFunctions(profile, search, sort) {
  const columns = columnsOf(profile);
  const isReversed = sort.startsWith("-");
  const sorted = columns.find(({ key }) => key === sort.replace("-", "")) ?? columns[1];
  const functions = [...profile.names.keys()]
    .filter((fn) => (search ? search.matches[fn] : profile.isCode(fn)))
    .sort((a, b) => sorted.compare(a, b) * (isReversed ? -1 : 1) || columns[2].compare(a, b));

  const head = columns.map((column) => headerCell(column, column === sorted, isReversed));
  const rows = functions
    .slice(0, MAX_TABLE_ROWS)
    .map((fn) => make("tr", {}, ...columns.map((column) => column.cell(fn))));
  const focusedId = document.activeElement?.id;
  byId("functions").replaceChildren(
    make("thead", {}, make("tr", {}, ...head)),
    make("tbody", {}, ...rows),
  );
  if (focusedId?.startsWith("sort-")) byId(focusedId).focus();

  const rest = functions.length - rows.length;
  byId("more-functions").textContent = rest
    ? `${formatCount(rest, "more function")}: search to find one`
    : "";
}

/**
 * Marks the row of the function whose calls are shown.
 * @param {string | undefined} name
 */
export function markFunction(name) {
  for (const button of byId("functions").querySelectorAll("button"))
    button.closest("tr")?.classList.toggle("chosen", button.title === name);
}

/**
 * @param {string} id of the table to fill
 * @param {string} title
 * @param {Box} root
 */
export function showNeighbours(id, title, root) {
  const { profile } = root.tree;
  const rows = root.children.slice(0, MAX_NEIGHBOURS).map((box) => {
    const figure = profile.isComparison
      ? changeCell(profile, box.ns, box.baselineNs)
      : timeCell(box.ns, root.ns);
    return make("tr", {}, nameCell(profile, box.fn), figure);
  });
  const count = make("th", {}, formatCount(root.children.length, "function"));
  byId(id).replaceChildren(
    make("thead", {}, make("tr", {}, make("th", {}, title), count)),
    make("tbody", {}, ...rows),
  );
}
