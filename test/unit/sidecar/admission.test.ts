import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { injectPod } from "../../../sidecar/pod/inject.js";
import { answerReview } from "../../../sidecar/webhook/review.js";
import { patched, podOf, reviewOf, templateOf } from "./support.js";

const MOUNT = { name: "dnsweir-resolv", mountPath: "/etc/resolv.conf", subPath: "resolv.conf", readOnly: true };
const SYSCTL = "net.ipv4.ip_unprivileged_port_start";

/** The pod as the API server would have it after the webhook. */
function admit(pod, { flags = [], optedIn = true, request = {} } = {}) {
  const { review, outcome } = answerReview(JSON.stringify(reviewOf(pod, request)), templateOf(...flags), optedIn);
  const { uid, allowed, patch, warnings = [] } = review.response;
  expect({ uid, allowed }).toEqual({ uid: "u-1", allowed: true });
  const result = patch ? patched(pod, JSON.parse(atob(patch))) : pod;
  return { pod: result, spec: result.spec, sidecar: result.spec.initContainers?.[0], patch, outcome, warnings };
}

const annotated = (annotations, spec = {}) => podOf(spec, { annotations });
const labelled = (value, spec = {}) => podOf(spec, { labels: { "dnsweir/inject": value } });
const names = (list) => list.map(({ name }) => name);
const osTerm = (operator, values) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/os", operator, values }] }],
      },
    },
  },
});

describe("choosing pods", () => {
  test.each([
    [true, undefined, "injected"],
    [true, "false", "not-selected"],
    [false, undefined, "not-selected"],
    [false, "true", "injected"],
  ])("namespace opted in: %s, label: %s", (optedIn, label, outcome) => {
    expect(admit(labelled(label), { optedIn })).toMatchObject({ outcome, warnings: [] });
  });

  test.each([true, false])("a misspelt label is named, and the namespace decides: %s", (optedIn) => {
    const { patch, warnings } = admit(labelled("yes"), { optedIn });
    expect(Boolean(patch)).toBe(optedIn);
    expect(warnings).toEqual([expect.stringContaining('dnsweir/inject: "yes"')]);
  });

  test.each([
    ["windows", { os: { name: "windows" } }],
    ["windows", { nodeSelector: { "kubernetes.io/os": "windows" }, hostNetwork: true }],
    ["windows", { securityContext: { windowsOptions: { runAsUserName: "ContainerUser" } } }],
    ["windows", osTerm("In", ["windows"])],
    ["windows", osTerm("NotIn", ["linux"])],
    ["own-nameservers", { dnsPolicy: "None" }],
    ["own-nameservers", { dnsConfig: { nameservers: ["192.0.2.1"] }, hostNetwork: true }],
    [
      "own-resolv-conf",
      { initContainers: [{ name: "a", volumeMounts: [{ name: "v", mountPath: "/etc//resolv.conf" }] }] },
    ],
    ["own-resolv-conf", { containers: [{ name: "a", volumeMounts: [{ name: "v", mountPath: "/etc/" }] }] }],
    ["node-dns", { dnsPolicy: "Default" }],
    ["node-dns", { dnsPolicy: "Default", hostNetwork: true }],
    ["host-network", { hostNetwork: true }],
    ["host-network", { hostNetwork: true, dnsPolicy: "ClusterFirst" }],
    ["host-network", { hostNetwork: true, dnsPolicy: "ClusterFirstWithHostNet" }],
    ["port-taken", { containers: [{ name: "a", ports: [{ containerPort: 53 }] }] }],
    ["name-taken", { containers: [{ name: "dnsweir" }] }],
    ["name-taken", { volumes: [{ name: "dnsweir-resolv" }] }],
  ])("%s: %j is left alone, and told why if it asked", (outcome, spec) => {
    const warnings = [expect.stringContaining("no dnsweir sidecar, since")];
    expect(admit(labelled("true", spec))).toMatchObject({ outcome, patch: undefined, warnings });
  });

  test.each([
    osTerm("NotIn", ["windows"]),
    { os: { name: "linux" }, securityContext: { windowsOptions: {} } },
    { dnsConfig: { nameservers: [], searches: ["home.net"] } },
    { dnsPolicy: "ClusterFirstWithHostNet" },
  ])("%j is injected", (spec) => {
    expect(admit(podOf(spec)).outcome).toBe("injected");
  });

  test.each([
    { namespace: "kube-system" },
    { operation: "UPDATE" },
    { subResource: "ephemeralcontainers" },
    { kind: { kind: "Service" } },
  ])("a request with %j changes nothing", (request) => {
    expect(admit(labelled("true"), { request }).patch).toBeUndefined();
  });
});

describe("the injected pod", () => {
  test("has the sidecar first, and its resolv.conf in every other container", () => {
    const own = { name: "data", mountPath: "/data" };
    const { spec, sidecar } = admit(
      podOf({ initContainers: [{ name: "migrate", volumeMounts: [own] }], volumes: [{ name: "data" }] }),
    );
    expect(names(spec.initContainers)).toEqual(["dnsweir", "migrate"]);
    expect(sidecar).toMatchObject({ restartPolicy: "Always", startupProbe: { periodSeconds: 1 } });
    expect(sidecar.args).toEqual(["sidecar", "--firewall=enforce", "--shortcut=nxdomain"]);
    expect(spec.initContainers[1].volumeMounts).toEqual([own, MOUNT]);
    expect(spec.containers[0].volumeMounts).toEqual([MOUNT]);
    expect(names(spec.volumes)).toEqual(["data", "dnsweir-resolv"]);
  });

  test.each([
    [[{ name: "kernel.shm_rmid_forced", value: "1" }], ["1", "0"], 0],
    [[{ name: SYSCTL, value: "25" }], ["25"], 0],
    [[{ name: SYSCTL.replaceAll(".", "/"), value: "80" }], ["53"], 1],
  ])("keeps the sysctls %j, and can bind port 53", (sysctls, values, warned) => {
    const { spec, warnings } = admit(podOf({ securityContext: { fsGroup: 7, sysctls } }));
    expect(spec.securityContext.fsGroup).toBe(7);
    expect(spec.securityContext.sysctls.map(({ value }) => value)).toEqual(values);
    expect(warnings).toHaveLength(warned);
  });

  test("runs the sidecar as the pod's user, unless that is root", () => {
    const user = (runAsUser) => admit(podOf({ securityContext: { runAsUser } })).sidecar.securityContext.runAsUser;
    expect([user(1234), user(0)]).toEqual([undefined, 65532]);
  });

  test("moves the admin port off one that the app declares", () => {
    const { sidecar } = admit(podOf({ containers: [{ name: "a", ports: [{ containerPort: 19253 }] }] }));
    expect(sidecar.ports[0].containerPort).toBe(19254);
    expect(sidecar.args).toContain("--admin-port=19254");
  });

  test("gets each pull secret once", () => {
    const flags = ["--image-pull-secret=a", "--image-pull-secret=b"];
    expect(names(admit(podOf({ imagePullSecrets: [{ name: "b" }] }), { flags }).spec.imagePullSecrets)).toEqual([
      "b",
      "a",
    ]);
  });

  test("is not changed a second time", () => {
    expect(admit(admit(podOf()).pod)).toMatchObject({ outcome: "already-injected", patch: undefined, warnings: [] });
  });

  test("after other webhooks, has the sidecar first again and their containers wired, but for a mesh's", () => {
    const { pod } = admit(podOf({ initContainers: [{ name: "migrate" }] }));
    pod.spec.initContainers.unshift({ name: "istio-init" }, { name: "vault-agent-init" });
    pod.spec.containers.unshift({ name: "linkerd-proxy" });
    pod.spec.containers.push({ name: "istio-proxy", env: [{ name: "ISTIO_META_DNS_CAPTURE", value: "true" }] });
    const again = admit(pod);
    const wired = (list) => names(list.filter(({ volumeMounts }) => volumeMounts?.[0].subPath));
    expect(names(again.spec.initContainers)).toEqual(["dnsweir", "istio-init", "vault-agent-init", "migrate"]);
    expect(wired(again.spec.initContainers)).toEqual(["vault-agent-init", "migrate"]);
    expect(wired(again.spec.containers)).toEqual(["linkerd-proxy", "app"]);
    expect(admit(again.pod).patch).toBeUndefined();
  });
});

describe("annotations", () => {
  test("override the injector's defaults, and add to its patterns", () => {
    const pod = annotated({
      "dnsweir/firewall": "audit",
      "dnsweir/shortcut": " answer\n",
      "dnsweir/allow": "a.example, *.b.example\n_c._tcp.example.",
      "dnsweir/deny": "*.*.home.net",
    });
    const { sidecar, warnings } = admit(pod, {
      flags: ["--firewall=strict", "--allow=z", "--sidecar-arg=--log-queries"],
    });
    expect(warnings).toEqual([]);
    expect(sidecar.args.join(" ")).toBe(
      "sidecar --log-queries --firewall=audit --shortcut=answer --allow=z --allow=a.example --allow=*.b.example --allow=_c._tcp.example. --deny=*.*.home.net",
    );
  });

  test.each([
    ["dnsweir/firewall", "Enforce", "enforce, audit, strict or off"],
    ["dnsweir/firewall", "a\u001b\nb".repeat(999), '"a??ba??b'],
    ["dnsweir/shortcut", "", "answer or nxdomain"],
    ["dnsweir/allow", "$(SECRET)", "is not a name"],
    ["dnsweir/deny", "a..b", "is not a name"],
    ["dnsweir/deny", "a ".repeat(201), "may have 200"],
    ["dnsweir/memory-limit", "128m", "at least 48Mi"],
    ["dnsweir/memory-request", "64MB", "such as 64Mi"],
    ["dnsweir/cpu-request", "-1", "such as 10m"],
    ["dnsweir/firewal", "off", "Did you mean dnsweir/firewall?"],
    ["dnsweir/mode", "off", "Known: firewall"],
    ["dnsweir/inject", "false", "must be a label"],
  ])("a wrong %s is named and ignored (%#)", (key, value, hint) => {
    const { sidecar, warnings } = admit(annotated({ [key]: value }));
    expect(sidecar).toEqual(admit(podOf()).sidecar);
    expect(warnings).toEqual([expect.stringContaining(key)]);
    expect(warnings[0]).toContain(hint);
    expect(warnings[0]).toMatch(/^[ -~]{1,256}$/);
  });

  const app = (resources) => ({ containers: [{ name: "app", resources }] });
  test.each([
    ["by default", {}, {}, ["10m", undefined, "64Mi", "128Mi"]],
    [
      "as annotated",
      { "cpu-request": "0.1", "cpu-limit": "1", "memory-limit": "1Gi" },
      {},
      ["0.1", "1", "64Mi", "1Gi"],
    ],
    ["with a request over the default limit", { "memory-request": "200Mi" }, {}, ["10m", undefined, "200Mi", "200Mi"]],
    ["with a limit under the default request", { "memory-limit": "60M" }, {}, ["10m", undefined, "60M", "60M"]],
    ["with a request over its own limit", { "cpu-request": "2", "cpu-limit": "1" }, {}, ["10m", "1", "64Mi", "128Mi"]],
    ["where a quota may demand CPU limits", {}, app({ limits: { cpu: "1" } }), ["10m", "500m", "64Mi", "128Mi"]],
    [
      "in a Guaranteed pod",
      {},
      app({ requests: { cpu: "1000m" }, limits: { cpu: "1", memory: "1Gi" } }),
      ["250m", "250m", "128Mi", "128Mi"],
    ],
    [
      "within a pod's own budget",
      {},
      { resources: { limits: { memory: "100Mi" } } },
      ["10m", undefined, undefined, undefined],
    ],
  ])("resources %s", (_, given, spec, expected) => {
    const annotations = Object.fromEntries(Object.entries(given).map(([key, value]) => [`dnsweir/${key}`, value]));
    const { requests, limits } = admit(annotated(annotations, spec)).sidecar.resources;
    expect([requests?.cpu, limits?.cpu, requests?.memory, limits?.memory]).toEqual(expected);
  });

  test("a wrong flag stops the command, before any pod gets it", () => {
    expect(() => templateOf("--sidecar-arg=--cluster-cidr=none")).toThrow("--sidecar-arg: --cluster-cidr");
    expect(() => templateOf("--firewall=on")).toThrow('--firewall: "on" is not enforce, audit, strict or off.');
  });
});

test("the patch makes the whole change, whatever the order of the init containers", () => {
  const { pod: injected } = admit(podOf());
  const list = fc.shuffledSubarray([...injected.spec.initContainers, { name: "a" }, { name: "b" }, { name: "c" }]);
  fc.assert(
    fc.property(list, (initContainers) => {
      const pod = podOf({ initContainers });
      expect(admit(pod).spec).toEqual(injectPod(pod, templateOf(), { optedIn: true }).spec);
    }),
    { seed: 1, numRuns: 100 },
  );
});

test.each([
  ["StatefulSet", "etcd", "members", "etcd.members"],
  ["StatefulSet", "etcd", undefined, "etcd"],
  ["ReplicaSet", "etcd", "members", undefined],
  ["StatefulSet", "etcd.v2", undefined, undefined],
  ["StatefulSet", "e".repeat(62), "members", undefined],
  ["StatefulSet", "etcd", "$(SERVICE)", undefined],
])("the sidecar in a pod of the %s %s, with the subdomain %s, is told of %s", (kind, name, subdomain, value) => {
  const { sidecar } = admit(podOf({ subdomain }, { ownerReferences: [{ kind, name }] }));
  expect(sidecar.env).toEqual(value && [{ name: "DNSWEIR_STATEFUL_SET", value }]);
  // An older image would stop at a flag that it does not know.
  expect(sidecar.args).toEqual(admit(podOf()).sidecar.args);
});

test("the patch repeats none of the pod's own values, since a 64-bit number would come back rounded", () => {
  const own = (name) => ({ name, livenessProbe: { terminationGracePeriodSeconds: "MAX" } });
  const { spec } = admit(podOf({ containers: [own("app")], initContainers: [own("first")] })).pod;
  const moved = { ...spec, initContainers: [own("later"), ...spec.initContainers] };
  for (const pod of [podOf({ containers: [own("app")], initContainers: [own("first")] }), podOf(moved)]) {
    const body = JSON.stringify(reviewOf(pod)).replaceAll('"MAX"', "9223372036854775807");
    expect(atob(answerReview(body, templateOf(), true).review.response.patch)).not.toContain("9223372036854776000");
  }
});
