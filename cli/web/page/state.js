// state.js - keeps what the page shows in the URL's fragment, so that a view can be shared.
//
// The fragment is the only copy: controls change it, and each part redraws itself from it.

/** @type {(() => void)[]} */
const stateListeners = [];

export function readState() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @param {() => void} listener */
export function onStateChange(listener) {
  stateListeners.push(listener);
}

function announceState() {
  for (const listener of stateListeners) listener();
}

/**
 * The state with some keys set. An empty value removes its key.
 * @param {Record<string, string | string[]>} changes
 */
export function stateWith(changes) {
  const state = readState();
  for (const [key, values] of Object.entries(changes)) {
    state.delete(key);
    for (const value of [values].flat()) if (value) state.append(key, value);
  }
  return state;
}

/**
 * @param {Record<string, string | string[]>} changes
 * @param {{ replace?: boolean }} options replace: leave no step for the Back button
 */
export function changeState(changes, { replace = false } = {}) {
  const next = stateWith(changes).toString();
  if (next === readState().toString()) return;
  if (replace) history.replaceState(null, "", `#${next}`);
  else history.pushState(null, "", `#${next}`);
  announceState();
}

addEventListener("hashchange", announceState);
