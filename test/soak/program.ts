// The built program under a long run, and its memory as the kernel counts it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { MAIN } from "../support/proxy.js";

export async function launch(flags: string[], env = {}) {
  const safe = ["--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--resolv-conf=/dev/null"];
  const child = spawn(process.execPath, [MAIN, "serve", ...safe, ...flags], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  const exited = once(child, "exit").then(([code, signal]) => (process.off("exit", kill), code ?? signal));
  const serving: any = await new Promise((resolve, reject) => {
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (line.includes('"msg":"serving"')) resolve(JSON.parse(line));
    });
    void exited.then((code) => reject(new Error(`the program exited with ${code}`)));
  });
  return {
    child,
    exited,
    port: Number(serving.listen[0].split(":")[1]),
    get: (path: string) => fetch(`http://${serving.admin}${path}`),
    /** MiB. VmRSS is the present, and VmHWM the peak. */
    memory(field: "VmRSS" | "VmHWM") {
      const [, kib] = new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))!;
      return Math.round(Number(kib) / 102.4) / 10;
    },
  };
}
