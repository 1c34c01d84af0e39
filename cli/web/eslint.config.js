// eslint.config.js - the rules for the page's scripts.

import js from "@eslint/js";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Names must stay text." })),
      ],
      "no-shadow": "error",
      "no-undef": "off", // tsc knows the browser's globals, and checks this.
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
