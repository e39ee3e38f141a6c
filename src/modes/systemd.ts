// Tells systemd how the service is doing (sd_notify): readiness, reloads, and a pulse for its watchdog.
import { loadAddon } from "../net/addon.js";

/** systemd advises a pulse at half the watchdog's time. A third survives one that is lost. */
const PULSES_PER_PERIOD = 3;
const PROGRAM_LIMIT_MS = 5000;
/** Messages that may wait for the systemd-notify program. More would mean that it hangs. */
const MAX_QUEUED = 8;

export interface Systemd {
  /** Listening, after the start or after a reload. */
  ready(): void;
  reloading(): void;
  stopping(): void;
  close(): void;
}

/** Sends one datagram to a Unix socket, which Node cannot do by itself. False if it could not. */
type Notify = (socketPath: string, text: string) => boolean;

const ignore = (): void => {};

/** Does nothing unless systemd started this process. While `healthy` is false, the watchdog gets no pulse. */
export function connectSystemd(env: NodeJS.ProcessEnv, healthy: () => boolean, notify: Notify = viaAddon): Systemd {
  const socket = env.NOTIFY_SOCKET;
  if (!socket) return { ready: ignore, reloading: ignore, stopping: ignore, close: ignore };

  const viaProgram = programSender({ PATH: env.PATH, NOTIFY_SOCKET: socket });
  const send = (...lines: string[]): void => {
    if (!notify(socket, `${lines.join("\n")}\n`)) viaProgram(lines);
  };

  const periodMs = Number(env.WATCHDOG_USEC) / 1000;
  const watched = periodMs > 0 && (!env.WATCHDOG_PID || Number(env.WATCHDOG_PID) === process.pid);
  const pulse = (): void => {
    if (healthy()) send("WATCHDOG=1");
  };
  const timer = watched ? setInterval(pulse, Math.min(periodMs / PULSES_PER_PERIOD, 2 ** 31 - 1)).unref() : undefined;

  return {
    ready: () => send("READY=1", "STATUS=Serving"),
    // hrtime reads CLOCK_MONOTONIC, by which systemd matches the message to its signal.
    reloading: () => send("RELOADING=1", `MONOTONIC_USEC=${process.hrtime.bigint() / 1000n}`, "STATUS=Reloading"),
    stopping: () => send("STOPPING=1", "STATUS=Stopping"),
    close: () => clearInterval(timer),
  };
}

function viaAddon(socketPath: string, text: string): boolean {
  return loadAddon()?.notify(socketPath, text) ?? false;
}

/** Runs systemd-notify for one message at a time, so that READY cannot overtake RELOADING. */
function programSender(env: NodeJS.ProcessEnv): (lines: string[]) => void {
  const queue: string[][] = [];
  let warned = false;
  const sendFirst = (): void => {
    const { execFile } = process.getBuiltinModule("node:child_process");
    execFile("systemd-notify", queue[0], { env, timeout: PROGRAM_LIMIT_MS }, (error) => {
      if (error && !warned) {
        warned = true;
        process.emitWarning(
          `Cannot notify systemd, neither with the socket addon nor with systemd-notify (${error.code})`,
        );
      }
      queue.shift();
      if (queue.length > 0) sendFirst();
    });
  };
  return (lines) => {
    if (queue.length < MAX_QUEUED && queue.push(lines) === 1) sendFirst();
  };
}
