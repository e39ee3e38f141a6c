import type { Name } from "../../wire/name.js";
import { Budget } from "./budget.js";
import type { Server } from "./server.js";

export type Policy = "sequential" | "random" | "round-robin";

/** Where one class of names goes. Each route has its own budgets, so that one's outage does not slow another. */
export class Route {
  servers: Server[] = [];
  policy: Policy = "sequential";
  /** Whether any of its servers is told the client's address, which keeps each client's replies apart. */
  perClient = false;
  /** The size of datagram that its servers are invited to send. */
  udpSize = 0;
  /** Client queries that wait, and upstream queries under way. */
  readonly waiting = new Budget(0);
  readonly flights = new Budget(0);
  private turn = 0;

  /** `id` is part of each cache key. `zone` is the root for outside names. */
  constructor(
    readonly id: number,
    readonly name: string,
    readonly zone: Name,
  ) {}

  /** Whether no server is known to be well. */
  get down(): boolean {
    for (let i = 0; i < this.servers.length; i++) if (this.servers[i].down === undefined) return false;
    return true;
  }

  /** Whether any server `rejects`. */
  get hasRejecter(): boolean {
    for (let i = 0; i < this.servers.length; i++) if (this.servers[i].rejects) return true;
    return false;
  }

  /**
   * The next server to ask, of those not `spent`: one that is well, or else one that might be back. For a `local`
   * name, one that rejects others counts as well.
   */
  pick(spent: readonly Server[], local: boolean): Server | undefined {
    const { servers, policy } = this;
    const first =
      policy === "sequential" ? 0 : policy === "random" ? (Math.random() * servers.length) | 0 : this.nextTurn();
    let doubtful: Server | undefined;
    for (let i = 0; i < servers.length; i++) {
      const server = servers[(first + i) % servers.length];
      if (server.down === "loop" || (spent.length > 0 && spent.includes(server))) continue;
      if (server.down === undefined || (local && server.rejects)) return server;
      doubtful ??= server;
    }
    return doubtful;
  }

  /** Whether a flight that gave up on `server` would have somewhere to go. */
  hasOther(server: Server, spent: readonly Server[]): boolean {
    return this.servers.some((other) => other !== server && other.down !== "loop" && !spent.includes(other));
  }

  /** Whether the server is asked only because one that comes before it has failed. */
  standsIn(server: Server, spent: readonly Server[]): boolean {
    return this.policy === "sequential" ? server !== this.servers[0] : spent.length > 0;
  }

  /** Whether a server that is not `spent` may soon be cleared of looping. */
  awaitsLoopCheck(spent: readonly Server[]): boolean {
    return this.servers.some((server) => server.down === "loop" && server.loopChecks > 0 && !spent.includes(server));
  }

  private nextTurn(): number {
    return (this.turn = (this.turn + 1) % Math.max(this.servers.length, 1));
  }
}
