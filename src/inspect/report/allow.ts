// Patterns as a config file and a shell take them.

export function allowYaml(patterns: readonly string[]): string {
  return patterns.length === 0 ? "" : `allow:\n${patterns.map((pattern) => `  - '${pattern}'\n`).join("")}`;
}

export function allowFlags(patterns: readonly string[]): string {
  return patterns.map((pattern) => `--allow${pattern.startsWith("--") ? "=" : " "}'${pattern}'`).join(" ");
}
