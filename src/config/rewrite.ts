// A `rewrite` as text: `FROM=TO`, and after a `;` what is changed back in the answer.
import { attempt } from "../base/errors.js";
import type { Name } from "../wire/name.js";
import { type Kind, NAME, pair } from "./values.js";

export type Replacement = { from: Name; to: Name; suffix: boolean } | { from: RegExp; to: string };

export type Rewrite = Replacement & {
  /** Applied in turn to the owners and targets in the answer. `auto` undoes the rewrite itself. */
  answer: (Replacement | "auto")[];
  text: string;
};

function parseReplacement(given: string): Replacement | undefined {
  const [, source, to] = /^\/(.+)\/=([\w$.-]+)$/.exec(given) ?? [];
  if (source) return attempt(() => ({ from: new RegExp(source), to }));
  const suffixes = /^\*\.(.+)=\*\.(.+)$/.exec(given);
  const names = pair(NAME, NAME).parse(suffixes ? `${suffixes[1]}=${suffixes[2]}` : given);
  return names && { from: names[0], to: names[1], suffix: suffixes !== null };
}

export const REWRITE: Kind<Rewrite> = {
  value: "FROM=TO",
  accepts:
    "NAME=NAME, *.SUFFIX=*.SUFFIX, or /REGEX/=NAME with $1 for a group; then ;auto or ;FROM=TO for the names in the answer",
  keyed: true,
  word: /\S+/g,
  parse(text) {
    const [first, ...rest] = text.split(/(?<==[\w$*.-]+|;auto);/);
    const question = parseReplacement(first);
    const answer = rest.map((part) => (part === "auto" ? part : parseReplacement(part)));
    return question && answer.every((part) => part !== undefined) ? { ...question, answer, text } : undefined;
  },
};
