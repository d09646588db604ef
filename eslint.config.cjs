// CommonJS, so that NODE_PATH can point at the tools that scripts/setup/clients installs.
const js = require("@eslint/js");
const { defineConfig } = require("eslint/config");
const globals = require("globals");
const typescript = require("typescript-eslint");

module.exports = defineConfig(
  { ignores: ["**/dist/", ".cache/", "**/.venv/"] },
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-eval": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.{ts,mts}"], extends: [typescript.configs.strict] },
  { files: ["internal/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["internal/**"], languageOptions: { globals: globals.node } },
);
