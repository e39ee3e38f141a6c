import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { injectManifests } from "../../sidecar/offline/manifests.js";
import { templateOf } from "../unit/sidecar/support.js";
import {
  Client,
  LAN_ADDRESS,
  LAN_SUFFIX,
  LIBCS,
  PATIENCE,
  PUBLIC_ADDRESS,
  WILDCARD_SUFFIX,
  apply,
  clientContainer,
  clientSpec,
  cluster,
  createClientNamespace,
  createNamespace,
  exec,
  explained,
  get,
  helmUninstall,
  killContainer,
  kubectl,
  kubectlWith,
  leakedDuring,
  podsReady,
  rolledOut,
} from "./harness/index.js";
import {
  INJECTOR,
  OPTED_IN,
  OPTED_OUT,
  RELEASE,
  RESTRICTED,
  admitted,
  hasSidecar,
  installInjector,
  pod,
} from "./sidecar-support.js";

/** So short that every test here runs across renewals. */
const VALUES = { certificateLifetimeSeconds: 30 };
const NAMES = ["kubernetes.default", "nas", `nas.${LAN_SUFFIX}`, "www.example.com"];
const ADDRESSES = [cluster.apiIp, LAN_ADDRESS, LAN_ADDRESS, PUBLIC_ADDRESS];
const LOOK_UP_ALL = LIBCS.map((libc) => `/lookup/${libc} ${NAMES.join(" ")}`).join("; ");
const ALL_FOUND = LIBCS.flatMap(() => ADDRESSES).join("\n");

const spec = (more = {}) => ({ ...clientSpec([LAN_SUFFIX]), ...more });
const script = (name: string, text: string) => clientContainer(name, ["sh", "-c", text]);

let home: string, shop: string, other: string;
let web: Client, plain: Client;

const logs = (...args: string[]) => kubectl("logs", "-n", shop, ...args);
const injectorPods = async () => (await get(home, "pods")).items.filter(({ metadata }) => !metadata.deletionTimestamp);

/** The sum of a metric's series, read from a pod's address as Prometheus would. */
async function metric(namespace: string, podAndPort: string, name: string) {
  const text = await kubectl("get", "--raw", `/api/v1/namespaces/${namespace}/pods/${podAndPort}/proxy/metrics`);
  const series = text.split("\n").filter((line) => line.split(/[{ ]/)[0] === name);
  expect(series, name).not.toEqual([]);
  return series.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

beforeAll(async () => {
  [home, shop, other] = await Promise.all([
    createNamespace("injector", RESTRICTED),
    createClientNamespace("shop", { ...RESTRICTED, ...OPTED_IN }),
    createClientNamespace("other", { "pod-security.kubernetes.io/enforce": "privileged" }),
  ]);
  await installInjector(home, shop, VALUES);

  const labels = { app: "web" };
  await apply(
    shop,
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: "web" },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: spec() } },
    },
    { apiVersion: "v1", kind: "Service", metadata: { name: "web" }, spec: { selector: labels, ports: [{ port: 80 }] } },
    {
      apiVersion: "batch/v1",
      kind: "Job",
      metadata: { name: "report" },
      spec: { template: { spec: spec({ restartPolicy: "Never", containers: [script("app", LOOK_UP_ALL)] }) } },
    },
    pod(
      "staged",
      spec({
        terminationGracePeriodSeconds: 30,
        initContainers: [script("first", LOOK_UP_ALL)],
        containers: [script("app", `trap 'sleep 2; ${LOOK_UP_ALL}; exit' TERM; sleep 3600 & wait`)],
      }),
    ),
    pod("plain", spec(), { labels: OPTED_OUT }),
    pod("quick", spec(), { annotations: { "dnsweir/shortcut": "answer" } }),
  );
  await Promise.all([rolledOut(shop, "deployment/web"), podsReady(shop, "staged", "plain", "quick")]);
  web = new Client(shop, (await get(shop, "pods", "-l", "app=web")).items[0].metadata.name);
  plain = new Client(shop, "plain");
});

afterAll(async () => {
  await Promise.all([
    helmUninstall(home, RELEASE),
    ...[shop, other].map((namespace) =>
      kubectl("delete", "-n", namespace, "deployments,pods", "--all", "--wait=false"),
    ),
  ]);
});

describe("in a labelled namespace, under the restricted standard", () => {
  test("the app has kubelet's resolv.conf, with 127.0.0.1 as its only nameserver", async () => {
    const lines = async ({ pod: name }: Client) => (await exec(shop, name, "cat", "/etc/resolv.conf")).split("\n");
    const kubelets = (await lines(plain)).filter((line) => !line.startsWith("nameserver"));
    expect(kubelets.join()).toContain(LAN_SUFFIX);
    expect(await lines(web)).toEqual([...kubelets, "nameserver 127.0.0.1"]);
  });

  test.each(LIBCS)("a Deployment resolves cluster, LAN and public names with %s", async (libc) => {
    const { clusterIP } = (await get(shop, "service/web")).spec;
    expect(await web.lookUp(libc, "web", ...NAMES)).toEqual([clusterIP, ...ADDRESSES]);
  });

  test("a Job resolves them, and completes", async () => {
    await explained(shop, kubectl("wait", "-n", shop, "--for=condition=Complete", PATIENCE, "job/report"));
    expect((await get(shop, "pods", "-l", "job-name=report")).items.map(hasSidecar)).toEqual([true]);
    expect(await logs("job/report", "-c", "app")).toBe(ALL_FOUND);
  });

  test("an init container resolves them, and so does an app that is stopping", async () => {
    expect(hasSidecar(await get(shop, "pod/staged"))).toBe(true);
    expect(await logs("staged", "-c", "first")).toBe(ALL_FOUND);
    const lastWords = logs("staged", "-c", "app", "--follow");
    await kubectl("delete", "-n", shop, "pod/staged", "--wait=false");
    expect(await lastWords).toBe(ALL_FOUND);
  });

  test.each(LIBCS)("with the shortcut, a public name takes one round trip with %s", async (libc) => {
    const queries = () => metric(shop, "quick:19253", "dnsweir_queries_total");
    const before = await queries();
    expect(await new Client(shop, "quick").lookUp(libc, `once-${libc}.example.com`)).toEqual([PUBLIC_ADDRESS]);
    // A and AAAA, which go out together.
    expect((await queries()) - before).toBe(2);
  });

  test.each(LIBCS)("nothing leaks with %s, where a pod without the sidecar does", async (libc) => {
    const leaks = (client: Client, id: string) =>
      leakedDuring(async () => {
        const names = [
          `${id}.web.${shop}`,
          `${id}.${shop}.svc`,
          `${id}.${shop}.svc.cluster.local`,
          `${id}.example.com`,
        ];
        expect(await client.lookUp(libc, ...names)).toEqual(["none", "none", "none", PUBLIC_ADDRESS]);
      });
    expect(await leaks(web, `${libc}-1`)).toEqual([`${libc}-1.example.com`]);
    expect(await leaks(plain, `${libc}-2`)).toEqual(
      expect.arrayContaining([`${libc}-2.web.${shop}`, `${libc}-2.example.com.${LAN_SUFFIX}`]),
    );
  });

  test("the pod resolves again after its sidecar is killed", async () => {
    await killContainer(shop, web.pod, "dnsweir");
    const status = async () => (await get(shop, `pod/${web.pod}`)).status;
    await expect.poll(status).toMatchObject({
      initContainerStatuses: [{ restartCount: 1, started: true }],
      containerStatuses: [{ restartCount: 0 }],
    });
    expect(await exec(shop, web.pod, "sh", "-c", LOOK_UP_ALL)).toBe(ALL_FOUND);
  });
});

describe("in any other namespace", () => {
  const labels = { "dnsweir/inject": "true" };

  test("the pod's label decides, but not in kube-system", async () => {
    const labelled = pod("trial", spec(), { labels });
    const pods = await Promise.all([admitted(other), admitted(other, labelled), admitted("kube-system", labelled)]);
    expect(pods.map(hasSidecar)).toEqual([false, true, false]);
  });

  test("a wrong annotation is named in a warning", async () => {
    const wrong = pod("trial", spec(), { labels, annotations: { "dnsweir/firewall": "on" } });
    await expect(admitted(other, wrong, "--warnings-as-errors")).rejects.toThrow('dnsweir/firewall: "on" is not');
  });

  test("a root pod follows its annotations, and a hostNetwork pod is left alone", async () => {
    const annotations = { "dnsweir/deny": "blocked.example.com*", "dnsweir/memory-limit": "96Mi" };
    await apply(
      other,
      pod("root", { ...clientSpec([WILDCARD_SUFFIX]), securityContext: { runAsUser: 0 } }, { labels, annotations }),
      pod("host", spec({ hostNetwork: true }), { labels }),
    );
    await podsReady(other, "root", "host");
    const root = new Client(other, "root");
    expect(await root.lookUp("glibc", "blocked.example.com", "open.example.com")).toEqual(["none", PUBLIC_ADDRESS]);
    expect(hasSidecar(await get(other, "pod/host"))).toBe(false);
    expect((await get(other, "pod/host")).spec.dnsPolicy).toBe("ClusterFirst");
  });
});

describe("the webhook", () => {
  test("misses no pod through helm upgrade and the renewal of each replica's certificate", async () => {
    const injected: boolean[] = [];
    const done = new AbortController();
    const creating = (async () => {
      for (; !done.signal.aborted; await sleep(100)) injected.push(hasSidecar(await admitted(shop)));
    })();
    try {
      await installInjector(home, shop, { ...VALUES, sidecar: { firewall: "audit" } });
      const replicas = await injectorPods();
      expect(replicas).toHaveLength(2);
      await Promise.all(
        replicas.map(async ({ metadata: { name } }) => {
          const expiry = () => metric(home, `${name}:9254`, "dnsweir_injector_certificate_expiry_timestamp_seconds");
          await expect.poll(expiry, { interval: 1000 }).toBeGreaterThan(await expiry());
        }),
      );
      await expect.poll(() => injected.length).toBeGreaterThan(injected.length + 5);
    } finally {
      done.abort();
      await creating;
    }
    expect(injected).not.toContain(false);
    expect((await admitted(shop)).spec.initContainers[0].args).toContain("--firewall=audit");
  });

  test("is not needed for pods to start, or for those injected offline", async () => {
    await kubectl("scale", "-n", home, `deployment/${INJECTOR}`, "--replicas=0");
    await expect.poll(async () => hasSidecar(await admitted(shop))).toBe(false);

    const { text } = injectManifests(stringify(pod("offline", spec())), "pod", templateOf(`--image=${cluster.image}`));
    await Promise.all([kubectlWith(text, "create", "-n", shop, "-f", "-"), apply(shop, pod("late", spec()))]);
    await podsReady(shop, "late", "offline");
    expect((await get(shop, "pod/late", "pod/offline")).items.map(hasSidecar)).toEqual([false, true]);
    for (const name of ["late", "offline"]) expect(await exec(shop, name, "sh", "-c", LOOK_UP_ALL)).toBe(ALL_FOUND);
  });
});
