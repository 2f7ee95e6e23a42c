// `scripts/lint` installs these packages, and points NODE_PATH at them.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: { ...globals.node, ...globals.browser } } },
  { files: ["lua/**"], languageOptions: { sourceType: "script" } },
];
