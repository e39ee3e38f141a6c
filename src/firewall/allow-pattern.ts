// The `allow` that lifts a name, spelled so that no name from the network can be more than a pattern for itself.
import { Name } from "../wire/name.js";

const ASTERISK = 0x2a;

/**
 * The pattern that matches this name alone. It has only letters, digits, `_`, `-`, dots and `\DDD`, so single quotes
 * make it safe in a shell and in YAML. There is none for a name with a `*`, which every pattern reads as a wildcard.
 */
export function allowPattern(text: string): string | undefined {
  const name = Name.parse(text);
  if (!name) return undefined;
  const labels = Array.from({ length: name.labels }, (_, i) => [
    ...name.bytes.subarray(name.starts[i] + 1, name.starts[i + 1]),
  ]);
  if (labels.flat().includes(ASTERISK)) return undefined;
  return labels.map((label) => label.map(spell).join("")).join(".") || ".";
}

function spell(byte: number): string {
  const char = String.fromCharCode(byte);
  return /[\w-]/.test(char) ? char : `\\${String(byte).padStart(3, "0")}`;
}
