// Pods in namespaces with limits, and the sidecar's resources there. The cluster suite puts each to a real API server.
const range = (type, fields) => ({ limitRange: [{ type, ...fields }] });
const amounts = (cpu, memory) => ({ ...(cpu && { cpu }), ...(memory && { memory }) });
/** Requests of CPU and memory, then their limits. */
const resources = (cpu, memory, cpuLimit?, memoryLimit?) => ({
  ...((cpu || memory) && { requests: amounts(cpu, memory) }),
  ...((cpuLimit || memoryLimit) && { limits: amounts(cpuLimit, memoryLimit) }),
});
const app = (given, spec = {}) => ({
  containers: [{ name: "app", image: "localhost/none", resources: given }],
  ...spec,
});
const BURSTABLE = app(resources("500m", "512Mi", "1", "1Gi"));
const GUARANTEED = app(resources("1", "1Gi", "1", "1Gi"));
const USUAL = resources("10m", "64Mi", "500m", "128Mi");

/** `want` is the sidecar's resources, or what the warning names. */
export const LIMIT_CASES: [name: string, limits: any, spec: any, want: any, annotations?: object][] = [
  [
    "a minimum",
    range("Container", { min: amounts("200m", "500Mi") }),
    BURSTABLE,
    resources("200m", "500Mi", "500m", "500Mi"),
  ],
  [
    "a minimum, Guaranteed",
    range("Container", { min: amounts("300m", "") }),
    GUARANTEED,
    resources("300m", "128Mi", "300m", "128Mi"),
  ],
  [
    "a maximum",
    range("Container", { max: amounts("100m", "60Mi") }),
    app(resources("10m", "8Mi", "20m", "16Mi")),
    resources("10m", "60Mi", "100m", "60Mi"),
  ],
  [
    "a maximum that is too low",
    range("Container", { max: amounts("", "32Mi") }),
    app(resources("", "", "", "16Mi")),
    "LimitRange limits",
  ],
  [
    "a maximum below an annotation",
    range("Container", { max: amounts("", "1Gi") }),
    BURSTABLE,
    resources("10m", "64Mi", "500m", "1024Mi"),
    { "dnsweir/memory-limit": "2Gi" },
  ],
  [
    "a ratio",
    range("Container", { maxLimitRequestRatio: amounts("4", "1") }),
    app(resources("1", "1Gi", "2", "1Gi")),
    resources("125m", "128Mi", "500m", "128Mi"),
  ],
  [
    "a ratio that floating point misses",
    range("Container", { maxLimitRequestRatio: amounts("2.007", "") }),
    BURSTABLE,
    resources("1001m", "64Mi", "2007m", "128Mi"),
    { "dnsweir/cpu-limit": "2007m" },
  ],
  [
    "a pod's maximum",
    range("Pod", { max: amounts("1100m", "1100Mi") }),
    BURSTABLE,
    resources("10m", "64Mi", "100m", "76Mi"),
  ],
  ["a pod's maximum that is reached", range("Pod", { max: amounts("", "1Gi") }), BURSTABLE, "LimitRange limits"],
  [
    "a pod's maximum that an init container reaches",
    range("Pod", { max: amounts("", "2Gi") }),
    {
      ...BURSTABLE,
      initContainers: [{ name: "init", image: "localhost/none", resources: resources("", "", "", "2Gi") }],
    },
    "LimitRange limits",
  ],
  [
    "a pod's ratio",
    range("Pod", { maxLimitRequestRatio: amounts("2", "") }),
    BURSTABLE,
    resources("250m", "64Mi", "500m", "128Mi"),
  ],
  [
    "a pod's minimum",
    range("Pod", { min: amounts("", "500Mi") }),
    app(resources("", "512Mi")),
    resources("10m", "64Mi", "", "500Mi"),
  ],
  [
    "a ratio of storage",
    range("Container", { maxLimitRequestRatio: { "ephemeral-storage": "2" } }),
    app({ limits: { "ephemeral-storage": "1Gi" } }),
    {
      requests: { cpu: "10m", memory: "64Mi", "ephemeral-storage": "64Mi" },
      limits: { memory: "128Mi", "ephemeral-storage": "128Mi" },
    },
  ],
  ["a roomy quota", { quota: { hard: { "limits.cpu": "8", memory: "8Gi" } } }, BURSTABLE, USUAL],
  [
    "a tight quota",
    { quota: { hard: { cpu: "500m", "limits.memory": "1088Mi" } } },
    BURSTABLE,
    resources("0m", "64Mi", "500m", "64Mi"),
  ],
  ["a full quota", { quota: { hard: { "limits.memory": "1Gi" } } }, BURSTABLE, "ResourceQuota limits"],
  ["a full quota, Guaranteed", { quota: { hard: { "requests.cpu": "1" } } }, GUARANTEED, "ResourceQuota limits"],
  [
    "a full quota for other pods",
    { quota: { hard: { "limits.memory": "1Gi" }, scopes: ["Terminating"] } },
    BURSTABLE,
    USUAL,
  ],
  [
    "a full quota for a priority class",
    {
      quota: {
        hard: { "limits.memory": "1Gi" },
        scopeSelector: { matchExpressions: [{ scopeName: "PriorityClass", operator: "NotIn", values: ["high"] }] },
      },
    },
    BURSTABLE,
    "ResourceQuota limits",
  ],
  [
    "a quota that spares BestEffort pods",
    { quota: { hard: { "limits.cpu": "8" }, scopes: ["NotBestEffort"] } },
    app({}),
    {},
  ],
  [
    "pod-level resources and defaults",
    range("Container", { default: amounts("", "256Mi") }),
    app(resources("", "", "", "256Mi"), { resources: resources("", "256Mi", "", "512Mi") }),
    resources("10m", "0Mi", "", "128Mi"),
  ],
  [
    "pod-level resources and a minimum",
    range("Container", { min: amounts("", "100Mi") }),
    app(resources("", "256Mi"), { resources: resources("", "256Mi") }),
    "spec.resources",
  ],
  [
    "pod-level resources and an annotation",
    {},
    app(resources("", "200Mi"), { resources: resources("", "256Mi", "", "256Mi") }),
    resources("10m", "56Mi", "", "256Mi"),
    { "dnsweir/memory-limit": "1Gi" },
  ],
  [
    "pod-level resources and a quota",
    { quota: { hard: { "limits.cpu": "1", "limits.memory": "1Gi" } } },
    app({}, { resources: resources("1", "1Gi", "1", "1Gi") }),
    {},
  ],
];
