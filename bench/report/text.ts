// Numbers, tables and paragraphs for the page.
const WIDTH = 120;

/** Three significant digits. A figure that is missing, as NaN or as JSON's null, is a dash. */
export function figure(value: number | undefined): string {
  return value !== undefined && Number.isFinite(value)
    ? value.toLocaleString("en-US", { maximumSignificantDigits: 3 })
    : "–";
}

export function fixed(value: number, decimals = 0): string {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return Number.isFinite(value) ? value.toLocaleString("en-US", { ...digits, signDisplay: "negative" }) : "–";
}

export function ratio(value: number, base: number | undefined): string {
  return base ? `${fixed(value / base, 2)} ×` : "–";
}

export function list(items: readonly string[]): string {
  return new Intl.ListFormat("en-GB").format(items);
}

/** The first `textColumns` are set left, and the others right. */
export function table(head: readonly string[], rows: readonly string[][], textColumns = 1): string {
  const cells = [head, ...rows].map((row) => row.map((cell) => cell.replaceAll("|", "\\|")));
  const widths = head.map((_, column) => Math.max(3, ...cells.map((row) => row[column].length)));
  const rule = widths.map((width, column) => (column < textColumns ? "-" : ":").padStart(width, "-"));
  const line = (row: string[]): string =>
    `| ${row.map((cell, column) => (column < textColumns ? cell.padEnd(widths[column]) : cell.padStart(widths[column]))).join(" | ")} |`;
  return cells.toSpliced(1, 0, rule).map(line).join("\n");
}

/** Fills lines, never breaking one inside a code span or before what Markdown would take for a list. */
export function paragraph(text: string): string {
  const lines: string[] = [];
  for (const word of text.replace(/\s+/g, " ").match(/(?:`[^`]*`|\S)+/g) ?? []) {
    const last = lines.at(-1);
    if (last !== undefined && (last.length + word.length < WIDTH || /^(\d+\.|[-+*])$/.test(word)))
      lines[lines.length - 1] += ` ${word}`;
    else lines.push(word);
  }
  return lines.join("\n");
}

export function bullets(items: readonly string[]): string {
  return items.map((item) => `- ${paragraph(item).replaceAll("\n", "\n  ")}`).join("\n");
}
