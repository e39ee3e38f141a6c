// A small cluster and a LAN resolver on loopback, for the tests of explain, the page and report.
import { request } from "node:http";
import { ask, startUpstream } from "../../../support/dns.js";
import { startProxy } from "../../../support/proxy.js";

export const CLUSTER = {
  "svc.cluster.local": [],
  "default.svc.cluster.local": [],
  "kubernetes.default.svc.cluster.local": ["A 10.96.0.1"],
  "shop1.svc.cluster.local": [],
  "etcd.shop1.svc.cluster.local": ["A 10.244.0.5"],
  "etcd-0.etcd.shop1.svc.cluster.local": ["A 10.244.0.5"],
  "minio.shop1.svc.cluster.local": ["A 10.96.0.9"],
};
export const OUTSIDE = { "example.com": ["A 192.0.2.1"], "nas.home.net": ["A 192.168.1.2"] };

export async function startWorld(outside = {}) {
  const cluster = await startUpstream(CLUSTER);
  const upstream = await startUpstream({ ...OUTSIDE, ...outside });
  const flags = ["--cluster-dns", cluster.address, "--upstream", upstream.address, "--search", "home.net"];
  return { cluster, upstream, flags };
}

/** A proxy with an admin port in such a world. */
export async function startPage(options = {}, outside = {}) {
  const { cluster, upstream } = await startWorld(outside);
  const settings = {
    admin: "127.0.0.1:0",
    clusterDns: cluster.address,
    upstream: upstream.address,
    search: "home.net",
  };
  const served = await startProxy({ ...settings, ...options });
  const admin = `127.0.0.1:${served.proxy.adminAddress!.port}`;
  const json = async (path) => JSON.parse((await get(admin, path)).text);
  return { ...served, cluster, upstream, admin, json, report: () => json("/api/report") };
}

/** Unlike `fetch`, this sends any Host header. */
export function get(admin, path, headers = {}, method = "GET") {
  return new Promise<any>((resolve, reject) => {
    request(`http://${admin}${path}`, { headers, method, agent: false }, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode, headers: response.headers, text });
    })
      .on("error", reject)
      .end();
  });
}

/** Looks a name up as glibc does in a pod. Resolves to the last reply. */
export async function walk(address, name, { namespace = "shop1", from = "127.0.0.1" } = {}) {
  let reply;
  for (const suffix of [`.${namespace}.svc.cluster.local`, ".svc.cluster.local", ".cluster.local", ".home.net", ""]) {
    reply = await ask(address, name + suffix, "A", { from });
    if (reply.answers.length > 0) break;
  }
  return reply;
}
