// What every section measures with: the servers, the query files, and progress.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../src/base/errors.js";
import { encodeQuery, isRight, udpLine } from "./client.js";
import { type QueryFile, writeQueries } from "./dnsperf.js";
import { type Command, Daemon, output, pinned } from "./processes.js";
import { BUILD } from "./setup.js";
import type { Subject } from "./subjects.js";
import { CLUSTER_DNS, type Question, SEARCH, UPSTREAM, publicName } from "./world.js";

export interface Server {
  subject: Subject;
  address: string;
  daemon: Daemon;
  /** From its launch to its first right answer. */
  startMs: number;
}

export interface Counts {
  upstream: number;
  cluster: number;
}

/** `loopback`: pinned to the subject's core. `node`: where a pod can reach it, and free to use any core. */
export type Place = "loopback" | "node";

const START_LIMIT_MS = 8000;
const POLL_MS = 2;
const FIRST_QUESTION: Question = { name: publicName("first"), type: "A" };

async function awaitAnswer(address: string, daemon: Daemon): Promise<void> {
  let answered = false;
  const line = await udpLine(address, 0, (reply) => (answered ||= isRight(FIRST_QUESTION, reply)));
  try {
    for (const deadline = performance.now() + START_LIMIT_MS; !answered; await sleep(POLL_MS)) {
      if (daemon.failure) throw new Error(daemon.failure);
      if (performance.now() > deadline) throw new Error(`gave no right answer within ${START_LIMIT_MS} ms`);
      line.send(encodeQuery(1, FIRST_QUESTION));
    }
  } finally {
    line.close();
  }
}

export class Rig {
  /** What could not be measured, and why. Each section takes its own. */
  readonly failures: string[] = [];
  private responder: Daemon | undefined;
  private started = 0;

  /** Every duration is multiplied by `scale`. */
  constructor(
    public subjects: readonly Subject[],
    readonly scale: number,
    /** The first is the subject's. */
    private readonly cores: readonly number[],
    readonly scratch: string,
  ) {}

  get core(): number {
    return this.cores[0];
  }

  onAnyCore(command: Command): Command {
    return ["taskset", "-c", this.cores.join(), ...command];
  }

  /** Gives libc a pod's resolv.conf. The file is mounted over /etc/resolv.conf. */
  usePodResolver(nameserver: string): void {
    const text = `nameserver ${nameserver}\nsearch ${SEARCH.join(" ")}\noptions ndots:5\n`;
    writeFileSync(join(this.scratch, "resolv.conf"), text);
  }

  /** Starts the upstream and cluster DNS afresh, each `delayUs` away. */
  async resetWorld(delayUs = 0): Promise<void> {
    await this.responder?.stop();
    this.responder = new Daemon([join(BUILD, "responder"), String(delayUs), UPSTREAM, CLUSTER_DNS]);
    await awaitAnswer(CLUSTER_DNS, this.responder);
  }

  /** The queries that have reached the upstream and cluster DNS so far. */
  async counts(): Promise<Counts> {
    if (!this.responder) throw new Error("the upstream is not running");
    const { stdin, stdout } = this.responder.child;
    stdin.write("\n");
    const [line] = await once(stdout, "data", { signal: AbortSignal.timeout(START_LIMIT_MS) });
    const [upstream, cluster] = String(line).split(" ").map(Number);
    return { upstream, cluster };
  }

  /** Each server has an address of its own, so that nothing meant for an earlier one reaches it. */
  async start(subject: Subject, place: Place = "loopback"): Promise<Server> {
    const serial = this.started++;
    const address = `${place === "node" ? "10.53" : "127.2"}.${Math.floor(serial / 250)}.${(serial % 250) + 1}`;
    if (place === "node") await output(["ip", "address", "add", `${address}/32`, "dev", "lo"]);
    const command = subject.command(address, (text) => {
      const path = join(this.scratch, `${subject.id}-${serial}.conf`);
      writeFileSync(path, text);
      return path;
    });
    const launched = performance.now();
    const daemon = new Daemon(place === "node" ? this.onAnyCore(command) : pinned(this.core, command));
    try {
      await awaitAnswer(address, daemon);
    } catch (error) {
      await daemon.stop();
      throw error;
    }
    return { subject, address, daemon, startMs: performance.now() - launched };
  }

  /** Runs `work` against a new process of the subject. */
  async serving<T>(subject: Subject, work: (server: Server) => Promise<T>, place?: Place): Promise<T> {
    const server = await this.start(subject, place);
    try {
      return await work(server);
    } finally {
      await server.daemon.stop();
    }
  }

  /** One measurement, with a line of progress. A failure is noted, and the run goes on without its result. */
  async step<T>(label: string, work: () => Promise<T>, summary: (result: T) => string): Promise<T[]> {
    const seconds = Math.floor(process.uptime());
    process.stderr.write(`${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}  ${label.padEnd(44)}`);
    try {
      const result = await work();
      process.stderr.write(`${summary(result)}\n`);
      return [result];
    } catch (error) {
      const reason = messageOf(error).replaceAll(`${this.scratch}/`, "").replace(/\s+/g, " ");
      this.failures.push(`${label}: ${reason}`);
      process.stderr.write(`FAILED: ${reason}\n`);
      return [];
    }
  }

  /** A later file of the same name replaces it. */
  queries(name: string, questions: Iterable<Question>, most: number): QueryFile {
    return writeQueries(join(this.scratch, `${name}.txt`), questions, most);
  }
}
