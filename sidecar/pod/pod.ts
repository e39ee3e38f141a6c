// The parts of a Pod that injection reads or writes. Anything else in one is carried along untouched.
import { configError } from "../../src/base/errors.js";

/** Hand-written YAML leaves keys empty, which Kubernetes reads as absent. */
type Optional<T> = { [Key in keyof T]?: T[Key] | null };

export interface Named {
  name: string;
}

export interface Resources {
  requests?: Record<string, string>;
  limits?: Record<string, string>;
}

export interface Container
  extends
    Named,
    Optional<{
      env: (Named & { value?: string })[];
      ports: { containerPort: number }[];
      resources: Resources;
      securityContext: { windowsOptions?: object };
      volumeMounts: (Named & { mountPath: string })[];
    }> {}

export interface Sysctl extends Named {
  value: string;
}

export interface NodeSelectorTerm {
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

export type PodSpec = { containers: Container[] } & Optional<{
  affinity: {
    nodeAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: { nodeSelectorTerms?: NodeSelectorTerm[] } };
  };
  dnsConfig: { nameservers?: string[] };
  dnsPolicy: string;
  hostNetwork: boolean;
  imagePullSecrets: Named[];
  initContainers: Container[];
  nodeSelector: Record<string, string>;
  os: { name?: string };
  resources: Resources;
  securityContext: Optional<{ runAsUser: number; sysctls: Sysctl[]; windowsOptions: object }>;
  volumes: Named[];
}>;

/** A Pod, or a workload's template for one. */
export interface Pod {
  metadata?: Optional<{
    name: string;
    generateName: string;
    labels: Record<string, unknown>;
    annotations: Record<string, unknown>;
  }> | null;
  spec: PodSpec;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function allContainers(spec: PodSpec): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}

const TERMS = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

/** Each path that injection follows. `[]` marks a list of objects; every other step is an object. */
const SHAPES = [
  "metadata.labels",
  "metadata.annotations",
  ...["containers", "initContainers"].flatMap((list) =>
    ["env[]", "ports[]", "volumeMounts[]", "resources"].map((field) => `spec.${list}[].${field}`),
  ),
  "spec.imagePullSecrets[]",
  "spec.securityContext.sysctls[]",
  "spec.volumes[]",
  `${TERMS}[].matchExpressions[]`,
].map((path) => path.split("."));

/** Throws a config error that names the field, under `where`, that is not as in a Pod. */
export function readPod(value: unknown, where: string): Pod {
  if (!isRecord(value)) throw configError(`${where || "the pod"} must be an object.`);
  const prefix = where && `${where}.`;
  for (const steps of SHAPES) checkShape(value, steps, prefix);
  if (!isRecord(value.spec) || !value.spec.containers) throw configError(`${prefix}spec.containers is missing.`);
  return value as unknown as Pod;
}

function checkShape(parent: Record<string, unknown>, [step, ...rest]: string[], prefix: string): void {
  if (!step) return;
  const key = step.replace("[]", "");
  const value = parent[key];
  if (value === undefined || value === null) return;
  if (key !== step && !Array.isArray(value)) throw configError(`${prefix}${key} must be a list.`);
  for (const [index, item] of (key === step ? [value] : (value as unknown[])).entries()) {
    const path = key === step ? prefix + key : `${prefix}${key}[${index}]`;
    if (!isRecord(item)) throw configError(`${path} must be an object.`);
    checkShape(item, rest, `${path}.`);
  }
}
