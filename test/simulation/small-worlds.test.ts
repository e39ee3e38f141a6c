// Worlds that the long simulation is slow to draw, each shrunk to what shows one fault.
import { expect, test } from "vitest";
import { run } from "./run.js";
import { simulate } from "./simulate.js";
import { Stage } from "./stage.js";
import { C, type World } from "./world.js";

const calm = {
  seed: 1,
  clusterTtl: 5,
  outsideTtl: 300,
  suffixes: [],
  cluster: [],
  corednsHosts: [],
  hosts: [],
  faults: [],
};
const musl = { id: 0, namespace: "default", stub: "musl", ndots: 5 } as const;

test.for<[string, World]>([
  [
    "a stub does not keep a declined shortcut for one family",
    {
      ...calm,
      clusterTtl: 30,
      hosts: [{ name: "api.example.com", v6: 1 }],
      pods: [
        { ...musl, hostNetwork: "cluster" },
        { id: 1, namespace: "shop", stub: "caching", ndots: 5, hostNetwork: "cluster" },
      ],
      lookups: [
        { at: 1000, pod: 0, name: "nas" },
        { at: 2000, pod: 1, name: "api.example.com", only: "A" },
        { at: 3000, pod: 1, name: "api.example.com" },
      ],
    },
  ],
  [
    "with the API, the shortcut skips no suffix of a host-network pod, or of one that has just started",
    {
      ...calm,
      api: true,
      podSuffix: { name: "corp.example", kind: "plain" },
      hosts: [{ name: "wiki.dev" }, { name: "wiki.dev.corp.example" }],
      pods: [
        musl,
        { ...musl, id: 1, ownSuffix: true, replaces: { pod: 0, at: 5000, announced: true } },
        { ...musl, id: 2, ownSuffix: true, hostNetwork: "cluster" },
      ],
      lookups: [
        { at: 1000, pod: 2, name: "wiki.dev" },
        { at: 5100, pod: 1, name: "wiki.dev" },
      ],
    },
  ],
  [
    "the API does not overrule a slow cluster DNS",
    {
      ...calm,
      api: true,
      corednsHosts: [{ name: `db.eu.svc.${C}` }],
      pods: [musl],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 60_000, by: 1000 }],
      lookups: [{ at: 1000, pod: 0, name: `db.eu.svc.${C}` }],
    },
  ],
  [
    "a change to some Service leaves a known name's steps at hand for an outage",
    {
      ...calm,
      api: true,
      cluster: [{ namespace: "shop", service: "web", from: 20_000 }],
      hosts: [{ name: "nas" }],
      pods: [musl],
      faults: [{ kind: "outage", of: "cluster", at: 50_000, ms: 20_000, as: "silent" }],
      lookups: [1000, 55_000].map((at) => ({ at, pod: 0, name: "nas" })),
    },
  ],
  [
    "audit judges both types under a pod's own suffix when the first is a cache hit",
    {
      ...calm,
      api: true,
      podSuffix: { name: "corp.example", kind: "wildcard" },
      hosts: [{ name: "ldap.net" }],
      pods: [{ ...musl, ownSuffix: true }],
      lookups: [1000, 30_000].map((at) => ({ at, pod: 0, name: "ldap.net" })),
    },
  ],
  [
    "a name that only starts with a walked X is not denied",
    {
      ...calm,
      cluster: [{ namespace: "default", service: "etcd", set: "etcd", replicas: 1 }],
      hosts: [{ name: "etcd-1.ldap" }],
      pods: [{ ...musl, stub: "caching", ndots: 1 }],
      lookups: [
        { at: 152_249, pod: 0, name: "etcd-1" },
        { at: 155_237, pod: 0, name: "etcd-1" },
        { at: 157_568, pod: 0, name: "etcd-1.ldap" },
      ],
    },
  ],
  [
    "a name that worked under a pod's own suffix is remembered before the suffix is learnt",
    {
      ...calm,
      clusterTtl: 30,
      outsideTtl: 30,
      suffixes: [{ name: "home.net", kind: "plain" }],
      podSuffix: { name: "corp.example", kind: "wildcard" },
      cluster: [{ namespace: "minio" }],
      hosts: [{ name: "example.minio.home.net" }, { name: "example.minio.corp.example", v6: 1 }],
      pods: [
        { ...musl, stub: "caching", ndots: 1, ownSuffix: true },
        { ...musl, id: 1, namespace: "iot" },
      ],
      lookups: [
        { at: 1627, pod: 0, name: "example.minio" },
        { at: 59_245, pod: 1, name: "example.minio" },
      ],
    },
  ],
  [
    "a pod's known suffix counts though a longer X has a walk too",
    {
      ...calm,
      podSuffix: { name: "corp.example", kind: "wildcard" },
      hosts: [{ name: "web-1.web" }],
      pods: [{ ...musl, namespace: "corp", ownSuffix: true }],
      lookups: [
        { at: 1000, pod: 0, name: "web" },
        { at: 2000, pod: 0, name: "docker.lan" },
        { at: 6000, pod: 0, name: "web-1.web" },
        { at: 6000, pod: 0, name: "web-1.web.corp" },
      ],
    },
  ],
  [
    "the API denies nothing for a client that is over its budget",
    {
      ...calm,
      seed: 4289,
      api: true,
      tightBudget: true,
      outsideTtl: 2,
      corednsHosts: [{ name: `db.eu.svc.${C}` }],
      pods: [
        { ...musl, namespace: "io" },
        { ...musl, id: 1 },
        { ...musl, id: 2 },
        { ...musl, id: 3, stub: "glibc", ndots: 2 },
      ],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 300_000, by: 1800 }],
      lookups: [
        { at: 123_325, pod: 3, name: "db.infra", only: "A" },
        { at: 123_344, pod: 2, name: `example.iot.io.svc.${C}` },
        { at: 124_006, pod: 3, name: `db.eu.svc.${C}` },
      ],
    },
  ],
  [
    "a Service that only the API has hides no public name from a client that is over its budget",
    {
      ...calm,
      api: true,
      tightBudget: true,
      cluster: [{ namespace: "net", service: "redis", unready: true }],
      hosts: [{ name: "redis.net" }],
      pods: [{ ...musl, stub: "glibc", ndots: 2 }],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 300_000, by: 1800 }],
      lookups: [
        { at: 113_210, pod: 0, name: "nas" },
        { at: 113_249, pod: 0, name: "minio", only: "AAAA" },
        { at: 113_264, pod: 0, name: "redis.net" },
      ],
    },
  ],
  [
    "a probe that the budget held up lets no name leak",
    {
      ...calm,
      seed: 2324,
      tightBudget: true,
      cluster: [{ namespace: "minio", service: "disk", set: "disk", replicas: 1 }],
      pods: [
        { ...musl, id: 3, namespace: "dev", stub: "caching" },
        { ...musl, id: 4, namespace: "dev", stub: "direct", hostNetwork: "node" },
      ],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 300_000, by: 1800 }],
      lookups: [
        { at: 32_446, pod: 3, name: "www.example.net" },
        { at: 32_470, pod: 4, name: "web-1.disk.minio", only: "A" },
      ],
    },
  ],
  [
    "the wildcard of a suffix within another captures nothing",
    {
      ...calm,
      suffixes: [
        { name: "iot.home.net", kind: "wildcard" },
        { name: "home.net", kind: "plain" },
      ],
      hosts: [{ name: "redis.iot" }],
      pods: [musl],
      lookups: [{ at: 1000, pod: 0, name: "redis.iot" }],
    },
  ],
  [
    "a real name under a rotating wildcard resolves through a slow upstream",
    {
      ...calm,
      suffixes: [{ name: "home.net", kind: "rotating" }],
      hosts: [{ name: "www.nas.de" }, { name: "www.nas.de.home.net" }],
      pods: [musl],
      faults: [{ kind: "delay", of: "upstream", at: 0, ms: 300_000, by: 2200 }],
      lookups: [{ at: 148_572, pod: 0, name: "www.nas.de" }],
    },
  ],
  [
    "a known name outlasts an outage under two wildcards",
    {
      ...calm,
      outsideTtl: 2,
      suffixes: [
        { name: "iot.home.net", kind: "wildcard" },
        { name: "home.net", kind: "wildcard" },
      ],
      hosts: [{ name: "web.de" }],
      pods: [musl],
      faults: [{ kind: "outage", of: "wan", at: 66_839, ms: 20_000, as: "refused" }],
      lookups: [27_972, 69_640].map((at) => ({ at, pod: 0, name: "web.de" })),
    },
  ],
  [
    "a failure that was cached in an outage still allows a stale NODATA",
    {
      ...calm,
      clusterTtl: 30,
      outsideTtl: 2,
      hosts: [{ name: "www.sw1.de", v4: 28 }],
      pods: [
        { ...musl, stub: "glibc", behindRelay: true },
        { ...musl, id: 1, namespace: "io", ndots: 1, behindRelay: true },
      ],
      faults: [{ kind: "outage", of: "wan", at: 84_255, ms: 60_000, as: "refused" }],
      lookups: [
        { at: 83_247, pod: 1, name: "www.sw1.de" },
        { at: 83_267, pod: 0, name: "ldap" },
        { at: 137_592, pod: 1, name: "www.sw1.de", only: "AAAA" },
        { at: 137_592, pod: 0, name: "de.ldap" },
        { at: 139_021, pod: 1, name: "www.sw1.de" },
      ],
    },
  ],
  [
    "a doubled name vouches for no name but its own",
    {
      ...calm,
      catchAllAlways: true,
      outsideTtl: 2,
      suffixes: [
        { name: "home.net", kind: "nodata" },
        { name: "lan", kind: "rotating" },
      ],
      pods: [{ ...musl, stub: "glibc", behindRelay: true }],
      lookups: [
        { at: 123_368, pod: 0, name: "etcd.minio.lan" },
        { at: 128_758, pod: 0, name: "etcd.minio.lan", only: "AAAA" },
      ],
    },
  ],
  [
    "a second without the uplink does not take all of a known name's sends",
    {
      ...calm,
      outsideTtl: 2,
      hosts: [{ name: "example.io" }],
      pods: [musl],
      faults: [{ kind: "outage", of: "wan", at: 20_000, ms: 1000, as: "silent" }],
      lookups: [
        { at: 1000, pod: 0, name: "example.io" },
        { at: 20_100, pod: 0, name: "example.io" },
        { at: 20_150, pod: 0, name: "printer.lan." },
      ],
    },
  ],
  [
    "a failure that was cached in the first upstream's outage lets NODATA be served stale, though its fallback is well",
    {
      ...calm,
      upstreams: "lan, public",
      outsideTtl: 30,
      suffixes: [{ name: "home.net", kind: "plain" }],
      hosts: [{ name: "printer.net" }],
      pods: [
        { ...musl, ndots: 2, hostNetwork: "node" },
        { ...musl, id: 1, stub: "direct" },
        { ...musl, id: 2, stub: "caching" },
      ],
      faults: [{ kind: "outage", of: "wan", at: 55_155, ms: 60_000, as: "refused" }],
      lookups: [
        { at: 53_536, pod: 0, name: "printer.net" },
        { at: 95_917, pod: 1, name: "printer.net" },
        { at: 95_955, pod: 2, name: "web-0.etcd.billing.svc.clusterset.local" },
        { at: 97_618, pod: 0, name: "printer.net" },
      ],
    },
  ],
  [
    "a step that only the shortcut has asked for is served stale when the upstream gives SERVFAIL",
    {
      ...calm,
      clusterTtl: 30,
      suffixes: [{ name: "home.net", kind: "plain" }],
      hosts: [{ name: "minio.internal", v6: 1 }],
      pods: [{ ...musl, stub: "caching", ndots: 2 }],
      faults: [{ kind: "outage", of: "upstream", at: 56_209, ms: 20_000, as: "servfail" }],
      lookups: [22_007, 64_125].map((at) => ({ at, pod: 0, name: "minio.internal" })),
    },
  ],
  [
    "no probe leaves the cluster after the budget has made a cluster fact late",
    {
      ...calm,
      tightBudget: true,
      suffixes: [{ name: "lan", kind: "wildcard" }],
      cluster: [{ namespace: "corp", service: "disk-headless", set: "disk", replicas: 1 }],
      pods: [{ ...musl, namespace: "corp", ndots: 1 }],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 300_000, by: 2200 }],
      lookups: [{ at: 64_730, pod: 0, name: "disk-0", only: "A" }],
    },
  ],
  [
    "a reload while a query waits for a probe does not hide its doubled suffix",
    {
      ...calm,
      suffixes: [{ name: "lan", kind: "wildcard" }],
      hosts: [{ name: "example.shop.lan.lan" }],
      seed: 12_867,
      pods: [{ ...musl, id: 4, namespace: "infra" }],
      faults: [{ kind: "reload", at: 23_132, ms: 0 }],
      lookups: [{ at: 23_121, pod: 4, name: "example.shop.lan" }],
    },
  ],
  [
    "steps that look like a pod's own suffixes under the cluster domain do not evict its real one",
    {
      ...calm,
      seed: 17_180,
      clusterTtl: 30,
      outsideTtl: 2,
      podSuffix: { name: "corp.example", kind: "plain" },
      pods: [
        { ...musl, namespace: "io", ownSuffix: true },
        { ...musl, id: 1, stub: "caching", ownSuffix: true },
      ],
      faults: [{ kind: "delay", of: "cluster", at: 0, ms: 300_000, by: 30 }],
      lookups: [
        { at: 51_128, pod: 1, name: `disk-9.disk-headless.iot.svc.${C}`, only: "A" },
        { at: 53_146, pod: 0, name: "example.default" },
        { at: 58_566, pod: 1, name: "etcd-0.minio" },
        { at: 58_584, pod: 0, name: "iot.iot", only: "AAAA" },
        { at: 58_897, pod: 1, name: "web-0.minio.default.svc" },
        { at: 60_815, pod: 0, name: "web-0" },
        { at: 60_899, pod: 0, name: "web-0.minio.default.svc." },
        { at: 60_913, pod: 0, name: "web-0.minio.default.svc" },
      ],
    },
  ],
  [
    "a first step is not taken for the third step of a walk for `X.NS.svc`",
    {
      ...calm,
      suffixes: [{ name: "home.net", kind: "plain" }],
      hosts: [{ name: "minio.corp.svc.home.net" }],
      pods: [{ ...musl, namespace: "corp" }],
      lookups: [
        { at: 1000, pod: 0, name: "minio" },
        { at: 2000, pod: 0, name: "minio.corp.svc.home.net." },
      ],
    },
  ],
  [
    "full names that come long after a walk's last step show no suffix of the pod's own",
    {
      ...calm,
      hosts: [{ name: "db.shop.svc.example.com" }],
      pods: [musl],
      lookups: ["web.shop.svc", "api.shop.svc", "db.shop.svc"].flatMap((stem, index) => [
        { at: 1000 + 5000 * index, pod: 0, name: stem },
        { at: 2000 + 5000 * index, pod: 0, name: `${stem}.example.com.` },
      ]),
    },
  ],
  [
    "a new pod's walk does not take the namespace of the pod that the API still has at its address",
    {
      ...calm,
      api: true,
      suffixes: [{ name: "home.net", kind: "plain" }],
      cluster: [{ namespace: "shop", service: "etcd-headless", set: "etcd", replicas: 2 }],
      hosts: [{ name: "etcd-9.home.net" }],
      pods: [
        { ...musl, namespace: "shop" },
        { ...musl, id: 1, replaces: { pod: 0, at: 12_000 } },
      ],
      lookups: [
        { at: 1000, pod: 0, name: "etcd-9" },
        { at: 12_600, pod: 1, name: "etcd-9" },
      ],
    },
  ],
  [
    "the second step of one walk does not open another for a name that ends in svc",
    {
      ...calm,
      suffixes: [{ name: "home.net", kind: "plain" }],
      hosts: [{ name: "etcd.infra.svc.home.net" }],
      pods: [{ ...musl, namespace: "infra" }],
      lookups: [
        { at: 1000, pod: 0, name: "etcd.infra.svc" },
        { at: 10_000, pod: 0, name: "etcd.infra" },
        { at: 19_500, pod: 0, name: "etcd.infra.svc.home.net." },
      ],
    },
  ],
  [
    "a member stays inside though its Service is named like a top-level domain",
    {
      ...calm,
      cluster: [{ namespace: "default", service: "app", set: "web", replicas: 3 }],
      pods: [musl],
      lookups: [{ at: 1000, pod: 0, name: "web-9.app" }],
    },
  ],
  [
    "a doubled X is not asked for to judge `X.S`",
    {
      ...calm,
      suffixes: [
        { name: "home.net", kind: "wildcard" },
        { name: "lan", kind: "plain" },
      ],
      pods: [musl],
      lookups: [{ at: 1000, pod: 0, name: "web.lan.lan" }],
    },
  ],
])("%s", async ([, world]) => {
  expect((await simulate(world)).violations).toEqual([]);
});

test("a public name's probe that the budget has delayed is still waited for", async () => {
  const world: World = {
    ...calm,
    clusterTtl: 1,
    tightBudget: true,
    suffixes: [{ name: "lan", kind: "wildcard" }],
    hosts: [{ name: "www.example.com" }],
    pods: [musl],
    faults: [
      { kind: "delay", of: "cluster", at: 0, ms: 60_000, by: 550 },
      { kind: "delay", of: "wan", at: 0, ms: 60_000, by: 2200 },
    ],
    lookups: [{ at: 10_000, pod: 0, name: "www.example.com", only: "A" }],
  };
  const { walks } = await run(new Stage(world), "enforce");
  expect(walks[0].last).toMatchObject({ name: "www.example.com", status: "addresses" });
});
