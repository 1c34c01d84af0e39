// theme.js - chooses light or dark: the URL's choice, else the system's.

import { isDark } from "./colours.js";
import { byId } from "./dom.js";
import { changeState, onStateChange, readState } from "./state.js";

/** Call before anything that draws, so that the theme is set when they hear of a change. */
export function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    const theme = readState().get("theme") ?? (system.matches ? "dark" : "light");
    document.documentElement.dataset.theme = theme;
  };
  onStateChange(apply);
  system.addEventListener("change", () => dispatchEvent(new Event("hashchange")));
  byId("theme").onclick = () =>
    changeState({ theme: isDark() ? "light" : "dark" }, { replace: true });
  apply();
}
