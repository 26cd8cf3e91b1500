import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import ts from "typescript-eslint";

const asText = "Stored text is shown as text.";

export default ts.config(
  { ignores: ["dist", "generated"] },
  js.configs.recommended,
  {
    files: ["src/**/*.{ts,tsx}"],
    extends: [ts.configs.recommendedTypeChecked, hooks.configs["recommended-latest"]],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "no-restricted-globals": ["error", { name: "localStorage", message: "It outlives the tab." }],
      "no-restricted-properties": ["error", { property: "innerHTML", message: asText }],
      "no-restricted-syntax": [
        "error",
        { selector: "JSXAttribute[name.name='dangerouslySetInnerHTML']", message: asText },
      ],
      // The bundle is built without the generated file.
      "@typescript-eslint/no-restricted-imports": [
        "error",
        { patterns: [{ group: ["**/generated/*"], allowTypeImports: true }] },
      ],
      "@typescript-eslint/no-import-type-side-effects": "error",
    },
  },
  {
    files: ["e2e/*.js"],
    languageOptions: {
      globals: Object.fromEntries(
        ["URL", "fetch", "process", "document", "localStorage", "sessionStorage"].map((name) => [
          name,
          false,
        ]),
      ),
    },
  },
);
