// describe.js - puts a box's name and figures into words.

import { FRAME_KINDS } from "./colours.js";
import { formatChange, formatCount, formatDuration, formatShare } from "./units.js";

/** @import { Box } from "./calltree.js" */
/** @import { Profile } from "./profile.js" */

/**
 * A name without the directory of its source file, for where room is short.
 * @param {string} name
 */
export function briefName(name) {
  const start = name.lastIndexOf(" (") + 2;
  const end = name.lastIndexOf("/") + 1;
  const hasPath = start >= 2 && end > start && name.endsWith(")");
  return hasPath ? name.slice(0, start) + name.slice(end) : name;
}

/**
 * @param {Profile} profile
 * @param {{ ns: number, baselineNs: number }} times
 */
function verdict(profile, { ns, baselineNs }) {
  if (profile.isNoise(ns, baselineNs)) return "within noise";
  if (baselineNs === 0) return "new";
  if (ns === 0) return "gone";
  return (ns > baselineNs ? "+" : "−") + formatShare(Math.abs(ns - baselineNs), baselineNs);
}

/**
 * Rows of a label, a time and a remark.
 * @param {Box} box
 */
export function boxFigures(box) {
  const { profile, towards } = box.tree;
  /** @type {(label: string, ns: number, whole?: number) => string[]} */
  const row = (label, ns, whole = profile.total.ns[0]) => [
    label,
    formatDuration(ns),
    formatShare(ns, whole),
  ];

  const rows = [row("Total", box.ns)];
  if (profile.isComparison) {
    rows.push(row("Baseline", box.baselineNs, profile.total.baselineNs[0]));
    rows.push(["Change", formatChange(box.ns - box.baselineNs), verdict(profile, box)]);
  } else if (towards === "callees") {
    const selfNs = box.children.reduce((ns, child) => ns - child.ns, box.ns);
    rows.push(row("Self", selfNs));
  }
  return rows;
}

/** @param {Box} box */
export function boxRemark(box) {
  return `${FRAME_KINDS[box.kind]?.label ?? box.kind}, ${formatCount(box.samples, "sample")}`;
}

/** @param {Box} box */
export function boxSentence(box) {
  const figures = boxFigures(box).map(([label, time, remark]) => `${label} ${time} (${remark})`);
  return [box.name, ...figures, boxRemark(box)].join(" · ");
}
