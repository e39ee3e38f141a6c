// The injected container.
import { ADMIN_PORT, PROBE_FLAG, PROBE_WAIT_SECONDS, SHARED_DIRECTORY, STATEFUL_SET_VARIABLE } from "../contract.js";
import { type Container, type PodSpec, type Resources, allContainers } from "./pod.js";
import type { Template } from "./template.js";
import type { Tuning } from "./tuning.js";

export const SIDECAR_NAME = "dnsweir";
export const VOLUME_NAME = "dnsweir-resolv";

/** For a pod that runs as root, which the sidecar never does. */
const UNPRIVILEGED_USER = 65532;
/** With the probe's own wait, a sidecar has a minute or more to start on a crowded node. */
const PROBE_FAILURES = 30;

export function sidecarContainer(
  spec: PodSpec,
  template: Template,
  own: Tuning,
  resources: Resources,
  statefulSet: string | undefined,
): Container {
  const adminPort = freePort(spec);
  const values = (name: keyof Tuning): string[] => [...(template.tuning[name] ?? []), ...(own[name] ?? [])];
  const container = {
    name: SIDECAR_NAME,
    image: template.image,
    imagePullPolicy: template.imagePullPolicy,
    // This makes it a native sidecar: started before the init containers after it, and stopped after the app.
    restartPolicy: "Always",
    args: [
      "sidecar",
      ...template.extraArgs,
      `--firewall=${values("firewall").at(-1) ?? "enforce"}`,
      `--shortcut=${values("shortcut").at(-1) ?? "nxdomain"}`,
      ...values("allow").map((pattern) => `--allow=${pattern}`),
      ...values("deny").map((pattern) => `--deny=${pattern}`),
      ...(adminPort === ADMIN_PORT ? [] : [`--admin-port=${adminPort}`]),
    ],
    ...(statefulSet && { env: [{ name: STATEFUL_SET_VARIABLE, value: statefulSet }] }),
    ports: [{ name: "dnsweir-admin", containerPort: adminPort }],
    // A mesh sends HTTP and TCP probes through its own proxy, which may be waiting for this probe in order to start.
    startupProbe: {
      exec: { command: ["dnsweir", "sidecar", PROBE_FLAG] },
      periodSeconds: 1,
      timeoutSeconds: 2 * PROBE_WAIT_SECONDS,
      failureThreshold: PROBE_FAILURES,
    },
    resources,
    securityContext: {
      // Otherwise the user is the pod's or the image's, which suits clusters that assign one to each namespace.
      ...(spec.securityContext?.runAsUser === 0 && { runAsUser: UNPRIVILEGED_USER }),
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [{ name: VOLUME_NAME, mountPath: SHARED_DIRECTORY }],
  };
  return container as Container;
}

export function declaredPorts(spec: PodSpec): Set<unknown> {
  return new Set(allContainers(spec).flatMap(({ ports }) => (ports ?? []).map((port) => port.containerPort)));
}

function freePort(spec: PodSpec): number {
  const taken = declaredPorts(spec);
  let port = ADMIN_PORT;
  while (taken.has(port)) port++;
  return port;
}
