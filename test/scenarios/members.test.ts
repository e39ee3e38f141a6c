// The members of a StatefulSet that has none ready, so that cluster DNS shows nothing of it.
import { expect, onTestFinished, test } from "vitest";
import { startUpstream, until } from "../support/dns.js";
import { startProxy } from "../support/proxy.js";
import { type Step, clusterRecords, scenario } from "../support/scenario.js";
import { FakeApi } from "../unit/kube/fake-api.js";

const SEARCH = ["vcluster.svc.cluster.local", "svc.cluster.local", "cluster.local", "home.net"];
const FORMS = ["store-7", "store-7.members", "store-7.members.vcluster"];
const sidecar = (statefulSet: string) => ({ search: SEARCH, shortcut: "answer", statefulSet });

async function start(options: object, outside: object) {
  const [upstream, clusterDns] = await Promise.all([startUpstream(outside), startUpstream(clusterRecords())]);
  return {
    upstream,
    ...(await startProxy({ upstream: upstream.address, clusterDns: clusterDns.address, ...options })),
  };
}

test.each([5, 2, 1, 0])("a member's sidecar keeps its peers inside at ndots %i", async (ndots) => {
  const { ask, upstream } = await start(sidecar("store.members"), { "*.home.net": ["A 192.0.2.99"] });
  for (const form of FORMS) {
    const walk = SEARCH.map((suffix) => `${form}.${suffix}`);
    for (const name of form.split(".").length > ndots ? [form, ...walk] : [...walk, form]) {
      expect((await ask(name)).rcode, name).toBe("NXDOMAIN");
    }
  }
  expect(upstream.names.filter((name) => name.includes("store"))).toEqual([]);
});

const forwarded = (ask: string): Step => ({ ask, upstream: [ask] });

scenario("a sidecar claims no other set, Service or namespace", {
  config: sidecar("store.members"),
  steps: ["stores-7", "store-07", "stores-7.members", "store-7.others", "store-7.members.elsewhere"].map(forwarded),
});

scenario("a set with no Service has only its bare members", {
  config: sidecar("store"),
  steps: [{ ask: "store-7", want: "NXDOMAIN", rule: "cluster-name" }, forwarded("store-7.members")],
});

test("with the API, a member that is asked before any walk stays inside for its namespace, and in an outage one on a walk does", async () => {
  const api = await new FakeApi().start();
  onTestFinished(() => api.dispose());
  api.put("statefulsets", "store.vcluster", { spec: { serviceName: "members" } });
  api.put("pods", "near.vcluster", { status: { phase: "Running", podIP: "127.0.0.7" } });
  api.put("pods", "far.billing", { status: { phase: "Running", podIP: "127.0.0.8" } });
  const options = { search: [], nodeName: "here", kubeconfig: api.kubeconfig() };
  const { ask, logs, metric, upstream } = await start(options, { "store-8.members": ["A 192.0.2.8"] });
  await until(() => logs.some(({ msg }) => msg === "Following the Kubernetes API"));

  for (const form of FORMS) expect((await ask(form, "A", { from: "127.0.0.7" })).rcode).toBe("NXDOMAIN");
  expect(upstream.names.filter((name) => name.includes("store"))).toEqual([]);
  expect((await ask("store-8.members", "A", { from: "127.0.0.8" })).data).toEqual(["192.0.2.8"]);

  await api.stop();
  await until(async () => (await metric("dnsweir_api_current")) === 0, "the outage", 20_000);
  for (const form of FORMS.map((name) => name.replace("7", "9"))) {
    const walk = SEARCH.slice(0, 3).map((suffix) => `${form}.${suffix}`);
    for (const name of [...walk, form]) await ask(name, "A", { from: "127.0.0.7" });
  }
  expect(upstream.names.filter((name) => name.includes("store-9"))).toEqual([]);
});

test("a pod in a namespace that the API does not have is not judged in another's at the same address", async () => {
  const api = await new FakeApi().start();
  onTestFinished(() => api.dispose());
  const options = { search: ["home.net"], nodeName: "here", kubeconfig: api.kubeconfig() };
  const { ask, logs } = await start(options, { "queue-0.home.net": ["A 192.0.2.8"] });
  await until(() => logs.some(({ msg }) => msg === "Following the Kubernetes API"));

  for (const suffix of SEARCH.slice(0, 3)) await ask(`queue-0.${suffix}`);
  expect((await ask("queue-0.home.net")).rcode).toBe("NXDOMAIN");
  await ask("queue-0");
  // This walk ends at its first step. Its second would have been the same as the first from the namespace queue.
  expect((await ask(`queue-0.queue.${SEARCH[0]}`)).data).toEqual(["10.244.3.9"]);
  for (const suffix of ["queue.svc.cluster.local", ...SEARCH.slice(1, 3)]) await ask(`queue-0.${suffix}`);
  expect((await ask("queue-0.home.net")).data).toEqual(["192.0.2.8"]);
});
