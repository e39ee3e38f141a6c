// The startup probe. It runs beside the starting sidecar and within its limits, so it loads next to nothing.
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Endpoint } from "../../src/net/address.js";

const RETRY_MS = 20;

/** Whether `endpoint` accepts a connection in time. Waiting here saves the pod a whole period of the probe. */
export async function awaitListener(endpoint: Endpoint, waitMs: number): Promise<boolean> {
  const signal = AbortSignal.timeout(waitMs);
  while (!signal.aborted) {
    // At the deadline `once` takes its own listener away, and a refusal may still be on its way.
    const socket = connect(endpoint).on("error", () => {});
    try {
      await once(socket, "connect", { signal });
      return true;
    } catch {
      await sleep(RETRY_MS);
    } finally {
      socket.destroy();
    }
  }
  return false;
}
