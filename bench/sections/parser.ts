// The parser alone, beside Node's two usual ones.
import { output, pinned } from "../processes.js";
import type { ParserResult } from "../programs/parsers.js";
import type { Panel } from "../report/chart.js";
import { figure, fixed, paragraph, table } from "../report/text.js";
import type { Section } from "../section.js";
import { compiledProgram } from "../setup.js";

const SECONDS_EACH = 0.4;

export const parser: Section<ParserResult> = {
  id: "parser",
  title: "The parser alone",
  async measure(rig) {
    const command = pinned(rig.core, [process.execPath, compiledProgram("parsers"), String(SECONDS_EACH * rig.scale)]);
    const work = async (): Promise<ParserResult[]> =>
      JSON.parse(await output(command, 60 * Math.max(rig.scale, 1))) as ParserResult[];
    const summary = (results: ParserResult[]): string =>
      `${results.map(({ nanoseconds }) => figure(nanoseconds)).join(" / ")} ns`;
    return (await rig.step("parser", work, summary)).flat();
  },
  render(rows, draw) {
    const panels = [...new Set(rows.map(({ packet }) => packet))].map((packet): Panel => ({
      title: `${packet}: ns a packet`,
      bars: rows
        .filter((row) => row.packet === packet)
        .map(({ parser, nanoseconds }) => ({
          label: parser,
          value: nanoseconds,
          kind: parser === "dnsweir" ? "dnsweir" : "peer",
        })),
    }));
    return [
      paragraph(`The query is a walk step with EDNS, and the reply has a CNAME, four addresses and EDNS. The parsers do
        different work: dnsweir checks every name and length and keeps the bytes, which is all that a proxy needs, while
        the others build an object for each record. Allocation is on V8's heap, with what the collector freed added back.`),
      draw("parser", "The time to parse a packet", [panels]),
      table(
        ["Packet", "Parser", "ns a packet", "Bytes allocated a packet"],
        rows.map((row) => [
          `${row.packet}, ${row.size} bytes`,
          row.parser,
          fixed(row.nanoseconds),
          fixed(row.allocated),
        ]),
        2,
      ),
    ];
  },
};
