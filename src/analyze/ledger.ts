// Counts of equal rows that can be gone through again and again. A name can be judged only when the whole log has been
// read, and standard input cannot be read twice, so what does not fit in memory goes to a temporary file.
import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DnsweirError, messageOf } from "../errors.js";

/** The rows held in memory, counted as their text and a map's overhead. An everyday log stays below it. */
const MAX_BYTES = 4 << 20;
const ROW_OVERHEAD = 64;
const READ_BYTES = 1 << 18;
const NEWLINE = 10;

/** Neither part of a row may hold a tab, a newline or anything but ASCII. */
export type RowVisitor = (name: string, detail: string, times: number) => void;

export class Ledger {
  private rows = new Map<string, number>();
  private bytes = 0;
  private file: number | undefined;
  private fileBytes = 0;

  constructor(private readonly maxBytes = MAX_BYTES) {}

  add(name: string, detail: string, times: number): void {
    // `join` copies, where `+` would keep alive the whole chunk of log that the name was cut from.
    const row = [name, detail].join("\t");
    const before = this.rows.get(row);
    this.rows.set(row, (before ?? 0) + times);
    if (before === undefined && (this.bytes += row.length + ROW_OVERHEAD) > this.maxBytes) this.spill();
  }

  /** A row may come more than once, each time with a part of its count. */
  forEach(visit: RowVisitor): void {
    if (this.file !== undefined) this.readBack(this.file, visit);
    for (const [row, times] of this.rows) {
      const tab = row.indexOf("\t");
      visit(row.slice(0, tab), row.slice(tab + 1), times);
    }
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
  }

  private spill(): void {
    let text = "";
    for (const [row, times] of this.rows) text += `${row}\t${times}\n`;
    try {
      writeFileSync((this.file ??= openUnnamed()), text, "latin1");
    } catch (error) {
      const cure = "Set TMPDIR to a folder that has room for about the size of the log.";
      const message = `This log has too many different names for memory, and ${tmpdir()} cannot take them`;
      throw new DnsweirError("DNSWEIR_ENVIRONMENT", `${message} (${messageOf(error)}). ${cure}`);
    }
    this.fileBytes += text.length;
    this.rows = new Map();
    this.bytes = 0;
  }

  private readBack(file: number, visit: RowVisitor): void {
    const buffer = Buffer.allocUnsafe(READ_BYTES);
    for (let position = 0; position < this.fileBytes;) {
      const end = buffer.lastIndexOf(NEWLINE, readSync(file, buffer, 0, READ_BYTES, position) - 1) + 1;
      const text = buffer.toString("latin1", 0, end);
      for (let at = 0; at < end;) {
        const first = text.indexOf("\t", at);
        const second = text.indexOf("\t", first + 1);
        let times = 0;
        let digit = second;
        while (buffer[++digit] > NEWLINE) times = times * 10 + buffer[digit] - 0x30;
        visit(text.slice(at, first), text.slice(first + 1, second), times);
        at = digit + 1;
      }
      position += end;
    }
  }
}

/** A copy of a name from a visitor, for keeping: the name itself holds on to all the text that was read with it. */
export function kept(text: string): string {
  return Buffer.from(text, "latin1").toString("latin1");
}

/** Query names are private: only this user can read the file, and it is gone however the process ends. */
function openUnnamed(): number {
  const path = join(tmpdir(), `dnsweir-${randomUUID()}`);
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return file;
}
