// The image gets exactly the privileges that its pod allows, without being root.
import { beforeAll, expect, test } from "vitest";
import { PATIENCE, apply, cluster, createNamespace, explained, kubectl } from "./harness/index.js";

const [DAC_OVERRIDE, NET_BIND_SERVICE, NET_ADMIN, NET_RAW, BPF] = [1, 10, 12, 13, 39].map((bit) => 2 ** bit);

// Stops dnsweir before its first line, and prints what a program that it starts would have.
const SHOW_STATUS = `--import=data:text/javascript,${encodeURIComponent(`
  import { execFileSync } from "node:child_process";
  execFileSync("cat", ["/proc/self/status"], { stdio: "inherit" });
  process.exit();
`)}`;

const LOCKED = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true };
const CASES = [
  {
    name: "privileged",
    args: ["-localip", "169.254.20.10"],
    command: ["/node-cache"],
    securityContext: { privileged: true },
    expected: { uid: 65532, capabilities: DAC_OVERRIDE + NET_BIND_SERVICE + NET_ADMIN + NET_RAW + BPF },
  },
  {
    name: "least",
    args: ["node"],
    securityContext: { ...LOCKED, capabilities: { drop: ["ALL"], add: ["NET_ADMIN", "NET_BIND_SERVICE"] } },
    expected: { uid: 65532, capabilities: NET_ADMIN + NET_BIND_SERVICE },
  },
  {
    name: "serve",
    args: ["serve"],
    securityContext: { capabilities: { add: ["NET_ADMIN"] } },
    expected: { uid: 65532, capabilities: NET_BIND_SERVICE },
  },
  {
    name: "restricted",
    args: ["sidecar"],
    securityContext: { ...LOCKED, runAsUser: 4321, capabilities: { drop: ["ALL"] } },
    expected: { uid: 4321, capabilities: 0 },
  },
];

let namespace: string;

beforeAll(async () => {
  namespace = await createNamespace("image", { "pod-security.kubernetes.io/enforce": "privileged" });
  const env = [{ name: "NODE_OPTIONS", value: SHOW_STATUS }];
  const containers = CASES.map(({ name, command, args, securityContext }) => ({
    name,
    image: cluster.image,
    command,
    args,
    env,
    securityContext,
  }));
  await apply(namespace, {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "all" },
    spec: { restartPolicy: "Never", containers },
  });
  await explained(
    namespace,
    kubectl("wait", "-n", namespace, "--for=jsonpath={.status.phase}=Succeeded", PATIENCE, "pod/all"),
  );
});

test.each(CASES)("the $name container has the right user and capabilities", async ({ name, expected }) => {
  const status = await kubectl("logs", "-n", namespace, "all", "-c", name);
  const field = (key) => new RegExp(`^${key}:\\s+(\\S+)`, "m").exec(status)![1];
  expect({ uid: Number(field("Uid")), capabilities: Number.parseInt(field("CapEff"), 16) }).toEqual(expected);
});
