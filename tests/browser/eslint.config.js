// Paths are from the repository's root, where the `check` script runs ESLint.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    files: ["src/admin/console/*.js"],
    languageOptions: { sourceType: "script" },
    // The files share one scope, which tsc sees whole and ESLint does not.
    rules: { "no-undef": "off" },
  },
  { files: ["examples/single-page/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["tests/browser/**/*.js"],
    // Some of the tests' functions run in the page.
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
