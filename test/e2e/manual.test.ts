import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { resolveConfig } from "../../src/config/config.js";
import { SETTINGS, keyOf } from "../../src/config/schema.js";
import { parseConfigFile } from "../../src/config/sources.js";
import { VERDICTS } from "../../src/firewall/verdict.js";
import { PAGES, ROOT, blocks } from "../support/manual.js";

const textOf = (wanted) => PAGES.find(({ path }) => path === wanted)?.text ?? "";
const KEYS = SETTINGS.map(([name]) => keyOf(name));

test("every link leads to a file and a heading, and the README lists every page", () => {
  const anchorsOf = (text) =>
    [...text.matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap(({ path, text }) =>
    [...text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const target = file ? join(dirname(path), file) : path;
        return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(textOf(target)).includes(anchor));
      })
      .map(([link]) => `${path}: ${link}`),
  );
  expect(broken).toEqual([]);
  expect(PAGES.slice(1).filter(({ path }) => !textOf("README.md").includes(`(${path})`))).toEqual([]);
});

test("every setting and every rule is described", () => {
  expect(KEYS.filter((key) => !new RegExp(`\`${key}[ \`]`).test(textOf("docs/configuration.md")))).toEqual([]);
  expect(VERDICTS.filter(({ rule }) => !new RegExp(`\`(--)?${rule}[ \`]`).test(textOf("docs/firewall.md")))).toEqual(
    [],
  );
});

test("every config in the manual is valid", () => {
  const configs = blocks("yaml").filter(({ code }) => Object.keys(parse(code)).some((key) => KEYS.includes(key)));
  expect(configs.length).toBeGreaterThan(1);
  for (const { path, code } of configs) expect(() => resolveConfig(parseConfigFile(code, path))).not.toThrow();
});
