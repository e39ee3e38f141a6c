// The serving threads besides the first. The kernel spreads queries over them all; they share one walk table, and
// each has its own cache. One that dies or hangs is replaced.
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { Options } from "../../config/options.js";
import { DnsweirError, messageOf } from "../../base/errors.js";
import type { Identity } from "../identity.js";
import type { Endpoint } from "../../net/address.js";
import type { MetricFamily } from "../metrics/families.js";
import type { Logger } from "../../base/logger.js";
import { mergeFamilies } from "../metrics/merge.js";
import type { VerdictEvent } from "../metrics/verdict-event.js";
import { PACKAGE_ROOT } from "../../base/version.js";
import type { Call, Calls, Message, WorkerData } from "./protocol.js";

/** The wait for a replacement doubles while they fail to start, so that they cannot take a whole core. */
const RESPAWN_MS = 200;
const LONGEST_RESPAWN_MS = 30_000;
/** A worker is asked for its metrics this often, which shows that it lives and keeps its counts if it dies. */
const PULSE_MS = 5000;
/** One that takes longer over a call is hung. Closing takes the longest, up to 4 s. */
const CALL_MS = 10_000;

type Result<M extends keyof Calls> = Awaited<ReturnType<Calls[M]>>;

interface Thread {
  worker: Worker;
  pending: Map<number, (message: Extract<Message, { kind: "result" }>) => void>;
  metrics: MetricFamily[];
}

export class WorkerPool {
  restarts = 0;
  private readonly threads = new Set<Thread>();
  /** The counts of dead workers, so that no counter goes back. */
  private inherited: MetricFamily[] = [];
  private setup: Parameters<Calls["configure"]> | undefined;
  private verdictsWanted = false;
  private closed = false;
  private lastId = 0;
  private respawnMs = RESPAWN_MS;
  private readonly pulse = setInterval(() => void this.metrics(), PULSE_MS).unref();

  constructor(
    private readonly identity: Identity,
    private readonly log: Logger,
    private readonly onVerdict: (event: VerdictEvent) => void,
  ) {}

  get size(): number {
    return this.threads.size;
  }

  async start(count: number, options: Options, listen: Endpoint[]): Promise<void> {
    this.setup = [options, listen];
    await Promise.all(Array.from({ length: count }, () => this.spawn()));
  }

  /** A worker that cannot follow is replaced, so that all threads serve by one config. */
  async configure(options: Options, listen: Endpoint[]): Promise<void> {
    this.setup = [options, listen];
    const threads = [...this.threads];
    await Promise.all(
      threads.map((thread) => this.call(thread, "configure", options, listen).catch(() => thread.worker.terminate())),
    );
  }

  emitVerdicts(wanted: boolean): void {
    this.verdictsWanted = wanted;
    void this.each("emitVerdicts", wanted);
  }

  async metrics(): Promise<MetricFamily[][]> {
    const refresh = async (thread: Thread): Promise<void> => void (thread.metrics = await this.call(thread, "metrics"));
    await Promise.allSettled([...this.threads].map(refresh));
    return [this.inherited, ...[...this.threads].map(({ metrics }) => metrics)];
  }

  /** The results of those workers that answer. */
  async each<M extends keyof Calls>(method: M, ...args: Parameters<Calls[M]>): Promise<Result<M>[]> {
    const results = await Promise.allSettled([...this.threads].map((thread) => this.call(thread, method, ...args)));
    return results.flatMap((result) => (result.status === "fulfilled" ? [result.value as Result<M>] : []));
  }

  async close(graceMs: number): Promise<void> {
    this.closed = true;
    clearInterval(this.pulse);
    await this.each("close", graceMs);
    await Promise.all([...this.threads].map(({ worker }) => worker.terminate()));
  }

  private async spawn(): Promise<void> {
    if (this.closed || !this.setup) return;
    const workerData: WorkerData = { identity: this.identity, backlog: new Int32Array(new SharedArrayBuffer(4)) };
    const worker = new Worker(join(PACKAGE_ROOT, "dist/worker.cjs"), { workerData, execArgv: [] });
    const thread: Thread = { worker, pending: new Map(), metrics: [] };
    let reason = "it exited";
    this.threads.add(thread);
    worker.on("error", (error) => (reason = messageOf(error)));
    worker.on("exit", () => this.onWorkerExit(thread, reason));
    worker.on("message", (message: Message) => {
      if (message.kind === "result") return thread.pending.get(message.id)?.(message);
      Atomics.sub(workerData.backlog, 0, 1);
      if (message.kind === "verdict") this.onVerdict(message.event);
      else this.log[message.level](message.fields, message.message);
    });
    try {
      await this.call(thread, "emitVerdicts", this.verdictsWanted);
      await this.call(thread, "configure", ...this.setup);
      this.respawnMs = RESPAWN_MS;
    } catch (error) {
      this.respawnMs = Math.min(2 * this.respawnMs, LONGEST_RESPAWN_MS);
      reason = messageOf(error);
      await worker.terminate();
      throw error;
    }
  }

  private onWorkerExit(thread: Thread, reason: string): void {
    this.threads.delete(thread);
    for (const [id, settle] of thread.pending) settle({ kind: "result", id, error: reason });
    if (this.closed) return;
    this.inherited = mergeFamilies([this.inherited, thread.metrics.filter(({ type }) => type !== "gauge")]);
    this.restarts++;
    this.log.error({ reason }, "a worker died, and is being replaced");
    // Its failure ends in `onWorkerExit` again, which reports it.
    setTimeout(() => void this.spawn().catch(() => {}), this.respawnMs).unref();
  }

  private call<M extends keyof Calls>(thread: Thread, method: M, ...args: Parameters<Calls[M]>): Promise<Result<M>> {
    const id = ++this.lastId;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => void thread.worker.terminate(), CALL_MS).unref();
      thread.pending.set(id, ({ value, error }) => {
        clearTimeout(timer);
        thread.pending.delete(id);
        if (error === undefined) resolve(value as Result<M>);
        else reject(new DnsweirError("DNSWEIR_ENVIRONMENT", `A worker failed: ${error}`));
      });
      thread.worker.postMessage({ id, method, args } satisfies Call);
    });
  }
}
