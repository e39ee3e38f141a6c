// Prints what the sidecar costs a pod: time at its start, and memory at rest. The node must share this machine's clock.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import {
  Client,
  LAN_SUFFIX,
  PUBLIC_ADDRESS,
  apply,
  clientContainer,
  clientSpec,
  createClientNamespace,
  createNamespace,
  helmUninstall,
  kubectl,
  onNode,
  podsReady,
  processOf,
} from "./harness/index.js";
import { OPTED_IN, OPTED_OUT, RELEASE, RESTRICTED, installInjector, pod } from "./sidecar-support.js";

const ROUNDS = 5;
const REST_MS = 20_000;

test("the sidecar's cost", async () => {
  const home = await createNamespace("injector");
  const namespace = await createClientNamespace("measure", { ...RESTRICTED, ...OPTED_IN });
  onTestFinished(() => helmUninstall(home, RELEASE));
  await installInjector(home, namespace);

  const app = clientContainer("app", ["sh", "-c", "echo started; exec /lookup/musl --idle"]);
  const spec = { ...clientSpec([LAN_SUFFIX]), containers: [app] };
  const kinds = {
    "without the sidecar": (name: string) => pod(name, spec, { labels: OPTED_OUT }),
    "with an init container that exits at once": (name: string) =>
      pod(name, { ...spec, initContainers: [clientContainer("idle", ["true"])] }, { labels: OPTED_OUT }),
    "with the sidecar": (name: string) => pod(name, spec),
  };
  const firstLine = async (...source: string[]) =>
    Date.parse((await kubectl("logs", "-n", namespace, "--timestamps", ...source)).split(" ", 1)[0]);

  const seconds = Object.values(kinds).map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [kind, make] of Object.values(kinds).entries()) {
      const name = `pod-${round}-${kind}`;
      // kubelet looks at its containers once a second, and no kind may keep meeting the same phase of that.
      await sleep(Math.random() * 1000);
      const created = Date.now();
      await apply(namespace, make(name));
      await podsReady(namespace, name);
      seconds[kind].push(((await firstLine(name, "-c", "app")) - created) / 1000);
    }
  }
  const report = Object.keys(kinds).map((kind, i) => {
    const sorted = seconds[i].toSorted((a, b) => a - b).map((value) => value.toFixed(2));
    return `From creation to the app's first output, ${kind}: ${sorted[ROUNDS >> 1]} s (${sorted[0]} to ${sorted.at(-1)})`;
  });

  const measured = `pod-0-${seconds.length - 1}`;
  expect(await new Client(namespace, measured).lookUp("glibc", "www.example.com")).toEqual([PUBLIC_ADDRESS]);
  await sleep(REST_MS);
  const pid = await processOf(namespace, measured, "dnsweir");
  const status = await onNode(`cat /proc/${pid}/status`);
  const mebibytes = (field: string) => (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)![1]) / 1024).toFixed(1);
  report.push(`Idle: ${mebibytes("VmRSS")} MiB resident, of which ${mebibytes("RssAnon")} MiB is the pod's own`);
  process.stdout.write(`${report.join("\n")}\n`);
});
