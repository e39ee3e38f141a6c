import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");
const DOCS = readdirSync(join(ROOT, "docs")).filter((file) => file.endsWith(".md"));

export const PAGES = ["README.md", ...DOCS.map((file) => `docs/${file}`)].map((path) => ({
  path,
  text: readFileSync(join(ROOT, path), "utf8"),
}));

/** The fenced blocks in these languages, on every page. */
export function blocks(...languages) {
  return PAGES.flatMap(({ path, text }) =>
    [...text.matchAll(/^```(\w*)\n(.*?)^```$/gms)]
      .filter(([, language]) => languages.includes(language))
      .map(([, language, code]) => ({ path, language, code })),
  );
}
