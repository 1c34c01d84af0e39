// search.js - finds the functions that a search names, and the time of the stacks they are in.

/** @import { Profile } from "./profile.js" */

/**
 * Names are full of regular expression syntax, so a search is plain text unless written /thus/.
 * Either ignores case until it has a capital. Throws SyntaxError.
 * @param {string} text
 */
function searchPattern(text) {
  const isExpression = text.length > 2 && text.startsWith("/") && text.endsWith("/");
  const source = isExpression ? text.slice(1, -1) : text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(source, text === text.toLowerCase() ? "i" : "");
}

export class Search {
  /**
   * @param {Profile} profile
   * @param {string} text
   */
  constructor(profile, text) {
    const pattern = searchPattern(text);
    /** For each function. */
    this.matches = profile.names.map((name, fn) => fn > 0 && pattern.test(name));
    /** For each node: set if it or one of its callers matches. */
    this.atOrAbove = new Uint8Array(profile.size);
    /** For each node: the width of its stacks that match there or further in. */
    this.widthAtOrBelow = new Float64Array(profile.size);
    /** The time of the stacks that match, each counted once. */
    this.ns = 0;

    for (let node = 1; node < profile.size; node++) {
      if (this.matches[profile.fn[node]] || this.atOrAbove[profile.caller[node]]) {
        this.atOrAbove[node] = 1;
        this.ns += profile.self.ns[node];
      }
    }
    for (let node = profile.size - 1; node > 0; node--) {
      if (this.matches[profile.fn[node]]) this.widthAtOrBelow[node] = profile.total.width(node);
      this.widthAtOrBelow[profile.caller[node]] += this.widthAtOrBelow[node];
    }
  }
}
