// The first pass: reads the files, and keeps their queries and answers in a form that does not grow with them.
import { messageOf } from "../../base/errors.js";
import { Fact, Facts } from "./facts.js";
import { ABSENT, EMPTY, type Entry, type Format, SUCCESS, isBlank, parseLine } from "./formats.js";
import { Ledger } from "./ledger.js";
import { readLines } from "./lines.js";
import { type Finding, symptomOf } from "./symptoms.js";

/** Where a query was seen. A ledger's detail is one of these letters and then the client. */
export const Place = {
  /** At dnsmasq or Pi-hole, beyond the cluster. */
  Outside: "o",
  /** At CoreDNS or dnsweir. */
  Inside: "i",
  /** At dnsweir, which denied it. */
  Denied: "d",
} as const;

export interface FileSummary {
  path: string;
  formats: Format[];
  /** Not counting blank ones. */
  lines: number;
  queries: number;
  unreadable: number;
  /** Why it could not be read, or not to its end. */
  error?: string;
}

export interface UnreadableLine {
  path: string;
  line: number;
  text: string;
}

export const EMPTY_FILE = "it is empty";

const SAMPLES_PER_FILE = 3;
const MAX_SAMPLES = 10;
const SAMPLE_LENGTH = 160;
const RULE_FACTS = new Map<string | undefined, Fact>([
  ["cluster-name", Fact.RuledCluster],
  ["buried", Fact.RuledCluster],
  ["dead-branch", Fact.RuledStep],
  ["doubled", Fact.RuledStep],
  ["public-name", Fact.RuledStep],
  ["catch-all", Fact.RuledStep],
]);
const UNKNOWN_FORMAT =
  "no line is in a known format. It reads the query logs of Pi-hole, dnsmasq (log-queries), CoreDNS (the log " +
  "plugin's default format) and dnsweir (--log-queries)";

export class Log {
  readonly facts = new Facts();
  readonly queries: Ledger;
  /** Rows of a name and what it got. They tell a wildcard from real hosts. */
  readonly answers: Ledger;
  readonly files: FileSummary[] = [];
  readonly samples: UnreadableLine[] = [];
  readonly symptoms = new Map<string, Finding>();
  lines = 0;
  bytes = 0;

  constructor(ledgerBytes?: number) {
    this.queries = new Ledger(ledgerBytes);
    this.answers = new Ledger(ledgerBytes);
  }

  /** A file that cannot be read gets an `error` in its summary; what came before the failure is kept. */
  async read(path: string, onProgress: () => void = () => {}): Promise<void> {
    const file: FileSummary = { path, formats: [], lines: 0, queries: 0, unreadable: 0 };
    this.files.push(file);
    const chunks = readLines(path, (bytes) => (this.bytes += bytes));
    const fail = (error: unknown): undefined => void (file.error = messageOf(error));
    let number = 0;
    try {
      for (let next; (next = await chunks.next().catch(fail)) && !next.done; onProgress()) {
        for (const line of next.value) this.take(file, line, ++number);
      }
    } finally {
      await chunks.return(undefined);
    }
    if (file.formats.length === 0) file.error ??= file.lines === 0 ? EMPTY_FILE : UNKNOWN_FORMAT;
  }

  close(): void {
    this.queries.close();
    this.answers.close();
  }

  private take(file: FileSummary, line: string, number: number): void {
    if (isBlank(line)) return;
    file.lines++;
    this.lines++;
    const entry = parseLine(line);
    if (entry) {
      if (!file.formats.includes(entry.format)) file.formats.push(entry.format);
      this.record(file, entry);
    } else if (++file.unreadable <= SAMPLES_PER_FILE && this.samples.length < MAX_SAMPLES) {
      this.samples.push({ path: file.path, line: number, text: line.slice(0, SAMPLE_LENGTH) });
    }
  }

  private record(file: FileSummary, { format, name, client, outcome, rule, denied, times = 1, message }: Entry): void {
    const symptom = message && symptomOf(message);
    if (symptom) this.symptoms.set(symptom.id, symptom);
    if (name === undefined) return;
    if (client !== undefined) {
      const place = format === "dnsmasq" ? Place.Outside : denied ? Place.Denied : Place.Inside;
      file.queries += times;
      if (this.facts.add(Fact.Asked, name)) this.queries.append(name, place + client, times);
      else this.queries.count(name, place + client, times);
      // Some rules also name a query that they forwarded after all, which then had an answer.
      const ruled = outcome === undefined || outcome === ABSENT ? RULE_FACTS.get(rule) : undefined;
      if (ruled) this.facts.add(ruled, name);
    }
    if (outcome === undefined) return;
    let isNew = outcome !== EMPTY && this.facts.add(outcome === ABSENT ? Fact.Absent : Fact.Answered, name);
    if (outcome === ABSENT || !name.includes(".")) return;
    if (outcome !== SUCCESS) isNew = this.facts.add(Fact.Gave, `${name} ${outcome}`);
    if (isNew) this.answers.append(name, outcome, 1);
  }
}
