// The commands' log: pino, to a standard output that may block or close without harm to serving.
import { type Logger as Pino, pino, stdTimeFunctions } from "pino";
import { codeOf } from "./errors.js";
import type { Logger } from "./logger.js";

/** Lines are dropped, and counted, while this much waits for a reader. */
const MAX_UNWRITTEN = 1 << 20;
const COLOURS: Record<string, number> = { debug: 90, info: 32, warn: 33, error: 31 };

interface LogSettings {
  logLevel: keyof Logger | "silent";
  logFormat: "auto" | "json" | "pretty";
}

export class LogOutput {
  readonly logger: Logger;
  dropped = 0;
  private readonly pino: Pino;
  private pretty = false;
  private closed = false;
  private unreported = 0;
  private lines = "";

  constructor(
    settings: LogSettings,
    private readonly out: NodeJS.WriteStream = process.stdout,
  ) {
    const options = {
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level: string) => ({ level }) },
    };
    this.logger = this.pino = pino(options, { write: (line) => this.write(line) });
    this.configure(settings);
    // A full disk may get room again. A reader that has gone will not be back.
    out.on("error", (error) => (this.closed ||= codeOf(error) !== "ENOSPC"));
    // Node writes to a terminal synchronously, and one that is paused would stop the process.
    (out as { _handle?: { setBlocking?(blocking: boolean): void } })._handle?.setBlocking?.(false);
  }

  configure({ logLevel, logFormat }: LogSettings): void {
    this.pino.level = logLevel;
    this.pretty = logFormat === "pretty" || (logFormat === "auto" && this.out.isTTY);
  }

  private write(line: string): void {
    if (this.closed || this.out.writableLength + this.lines.length > MAX_UNWRITTEN) {
      this.dropped++;
      this.unreported++;
      return;
    }
    // One write for all the lines of a batch of queries.
    if (this.lines === "") queueMicrotask(() => this.flush());
    this.lines += this.pretty ? prettify(line, this.out.isTTY && !process.env.NO_COLOR) : line;
  }

  private flush(): void {
    const { lines, unreported } = this;
    this.lines = "";
    this.out.write(Buffer.from(lines));
    if (unreported === 0 || this.out.writableLength > MAX_UNWRITTEN / 2) return;
    this.unreported = 0;
    this.logger.warn({ lines: unreported }, "log lines were dropped while standard output was not being read");
  }
}

/** `12:00:00.000 INFO  message key=value`. A value with anything but plain characters is quoted and escaped. */
export function prettify(line: string, colour: boolean): string {
  const { level, time, msg, ...fields } = JSON.parse(line) as { level: string; time: string; msg: string };
  const paint = (code: number, text: string): string => (colour ? `\x1b[${code}m${text}\x1b[0m` : text);
  const pairs = Object.entries<unknown>(fields).map(([key, value]) => {
    const text = Array.isArray(value) ? value.join(",") : typeof value === "string" ? value : JSON.stringify(value);
    return ` ${paint(COLOURS.debug, `${key}=`)}${/^[!#-~]+$/.test(text) ? text : JSON.stringify(text)}`;
  });
  return `${paint(COLOURS.debug, time.slice(11, 23))} ${paint(COLOURS[level], level.toUpperCase().padEnd(5))} ${msg}${pairs.join("")}\n`;
}
