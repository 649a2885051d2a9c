const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: {
      sourceType: "commonjs",
      globals: Object.fromEntries(
        ["AbortSignal", "Buffer", "console", "fetch", "process", "URL", "URLSearchParams"].map((name) => [name, "readonly"]),
      ),
    },
  },
];
