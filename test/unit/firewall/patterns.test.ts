import fc from "fast-check";
import { expect, test } from "vitest";
import { Patterns } from "../../../src/firewall/patterns.js";
import { isTopLevelDomain, isTwoLabelSuffix } from "../../../src/firewall/public-suffixes.js";
import { Name } from "../../../src/wire/name.js";

const matches = (patterns, name) => new Patterns(patterns.map((pattern) => Name.of(pattern))).matches(Name.of(name));

test.each([
  ["*.*.home.net", "a.b.home.net", true],
  ["*.*.home.net", "a.b.c.home.net", true],
  ["*.*.home.net", "nas.home.net", false],
  ["*.*.home.net", "a\\.b.home.net", false],
  ["*.home.net", "home.net", false],
  ["nas", "nas.home.net", false],
  ["NAS.Home.net.", "nas.home.NET", true],
  ["etcd-*", "etcd-7.headless.prod", true],
  ["*", "a", true],
])("%s against %s is %s", (pattern, name, want) => {
  expect(matches([pattern], name)).toBe(want);
});

test("a set of patterns matches as its regular expressions would", () => {
  const nameOf = (letters) =>
    fc.array(fc.stringMatching(letters), { minLength: 1, maxLength: 3 }).map((labels) => labels.join("."));
  const holds = (patterns, name) => {
    const want = patterns.some((pattern) =>
      new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`).test(name),
    );
    expect(matches(patterns, name)).toBe(want);
  };
  fc.assert(fc.property(fc.array(nameOf(/^[ab*]{1,4}$/)), nameOf(/^[ab]{1,4}$/), holds), { seed: 53, numRuns: 2000 });
});

test("the suffix lists have ICANN's names, in punycode, and no private ones", () => {
  const tlds = ["com", "dev", "prod", "xn--p1ai", "arpa", "local", "corp", "svc", "lan"];
  expect(tlds.filter((label) => isTopLevelDomain(Name.of(label), 0))).toEqual(tlds.slice(0, 5));
  const suffixes = ["co.uk", "com.au", "any.ck", "xn--55qx5d.cn", "github.io", "bbc.uk", "heise.de"];
  expect(suffixes.filter((suffix) => isTwoLabelSuffix(Name.of(suffix), 0))).toEqual(suffixes.slice(0, 4));
});
