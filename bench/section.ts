import type { Panel } from "./report/chart.js";
import type { Rig } from "./rig.js";
import type { Subject } from "./subjects.js";

/** Writes a chart and returns the Markdown that shows it. `rows` are its panels, row by row. */
export type Draw = (name: string, description: string, rows: Panel[][]) => string;

/** One part of the benchmark and of its page. Rows are kept as JSON between the two. */
export interface Section<Row = unknown> {
  id: string;
  title: string;
  measure(rig: Rig): Promise<Row[]>;
  /** Blocks of Markdown. `scale` and `versions` are those of the run which gave the rows. */
  render(rows: Row[], draw: Draw, scale: number, versions: Record<string, string>): string[];
}

/** Whose row it is. */
export type Named = Pick<Subject, "id" | "title" | "kind">;

export function named({ id, title, kind }: Named): Named {
  return { id, title, kind };
}
