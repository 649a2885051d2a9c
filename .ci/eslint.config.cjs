const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: {
      sourceType: "commonjs",
      globals: { console: "readonly", process: "readonly", URLSearchParams: "readonly" },
    },
  },
];
