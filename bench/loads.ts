// What is asked. Every subject gets the same questions in the same order.
import { seededRandom, zipf } from "./statistics.js";
import { type Question, SEARCH, publicName, serviceName } from "./world.js";

export interface Load {
  title: string;
  /** Asked once beforehand, to fill the cache. */
  primer?: () => Iterable<Question>;
  /** An endless stream. Those of different parts share no name that is meant to be new. */
  questions(part: number): Iterable<Question>;
}

/** Fits every peer's cache. */
export const HIT_NAMES = 5000;
export const MIX = { publicNames: 5000, services: 200, publicShare: 0.7 };
const SEED = 123_456_789;

function* numbered(count: number, nameOf: (index: number) => string): Iterable<Question> {
  for (let index = 0; index < count; index++) yield { name: nameOf(index), type: "A" };
}

export function take<T>(items: Iterable<T>, count: number): T[] {
  const taken: T[] = [];
  for (const item of items) if (taken.push(item) >= count) break;
  return taken;
}

/** Names drawn evenly from `names` cached ones. */
export function hits(names: number): Load {
  const nameOf = (index: number): string => publicName(`host-${index}`);
  return {
    title: "Cache hit",
    primer: () => numbered(names, nameOf),
    questions(part) {
      const random = seededRandom(SEED + part);
      return numbered(Infinity, () => nameOf(Math.floor(random() * names)));
    },
  };
}

function* lookups(part: number): Iterable<Question> {
  const random = seededRandom(SEED + part);
  const site = zipf(MIX.publicNames, random);
  const service = zipf(MIX.services, random);
  for (let client = 0; ; client++) {
    const stem = random() < MIX.publicShare ? publicName(`site-${site()}`) : undefined;
    for (const name of stem ? [...SEARCH.map((suffix) => `${stem}.${suffix}`), stem] : [serviceName(service())]) {
      yield { name, type: "A", client };
      yield { name, type: "AAAA", client };
    }
  }
}

export const LOADS = {
  hit: hits(HIT_NAMES),
  miss: { title: "Cache miss", questions: (part) => numbered(Infinity, (index) => publicName(`new-${part}-${index}`)) },
  junk: {
    title: "New walk step",
    questions: (part) => numbered(Infinity, (index) => `${publicName(`new-${part}-${index}`)}.${SEARCH[0]}`),
  },
  mix: { title: "Mix", questions: lookups },
} satisfies Record<string, Load>;

export type LoadName = keyof typeof LOADS;

const PATTERN_SHAPES: ((word: string) => string)[] = [
  (word) => publicName(word),
  (word) => publicName(`*.${word}`),
  (word) => `${word}.*`,
  (word) => `*${word}*`,
  (word) => publicName(`ads-*.${word}.*`),
];

/** Exact names, suffixes, prefixes, substrings and patterns with two wildcards, in turn. None covers a hit's name. */
export function denyPatterns(count: number): string[] {
  const random = seededRandom(SEED);
  const letter = (): string => String.fromCharCode(97 + Math.floor(random() * 26));
  const word = (): string => Array.from({ length: 8 }, letter).join("");
  return Array.from({ length: count }, (_, index) => PATTERN_SHAPES[index % PATTERN_SHAPES.length](word()));
}

/** A name that exists upstream and that the pattern covers. */
export function deniedBy(pattern: string): Question {
  const name = pattern.replace(/\*$/, publicName("x")).replaceAll("*", "x");
  return { name, type: "A", denied: true };
}
