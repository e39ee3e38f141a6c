// One dnsweir process: the real engine, on simulated time, with datagrams and the Kubernetes API in memory.
import { SILENT } from "../../src/base/logger.js";
import type { Loop } from "../../src/base/loop.js";
import { resolveConfig } from "../../src/config/config.js";
import { ApiFacts } from "../../src/kube/facts.js";
import { Pods } from "../../src/kube/pods.js";
import type { Receiver, UdpSocket } from "../../src/net/datagrams.js";
import { Engine } from "../../src/runtime/engine.js";
import type { InstanceSecrets } from "../../src/runtime/instance-secrets.js";
import { restoreCache, saveCache } from "../../src/runtime/state/cache-batches.js";
import type { Packet } from "../../src/wire/packet.js";
import { CLUSTER_DNS, LAN_RESOLVER, PUBLIC_RESOLVER, type Servers } from "./servers.js";
import { RELAY, addressOf } from "./stage.js";
import type { Timeline } from "./timeline.js";
import type { ClusterState } from "./truth.js";
import type { Pod, World } from "./world.js";

/** kubelet reports a pod's address this long after the pod has started. */
export const POD_REPORT_MS = 2000;
/** The API has a pod this long before it starts. */
export const POD_NOTICE_MS = 500;

export const MODES = {
  off: { firewall: "off" },
  enforce: { firewall: "enforce" },
  audit: { firewall: "audit" },
  shortcut: { firewall: "enforce", shortcut: "answer" },
} as const;
export type Mode = keyof typeof MODES;

const UPSTREAMS = { "lan, public": [LAN_RESOLVER, PUBLIC_RESOLVER], "cluster, lan": ["cluster", LAN_RESOLVER] };

export class Instance {
  readonly engine: Engine;
  /** What the engine has logged as faults of its own. */
  readonly errors: string[] = [];
  pausedUntil = 0;
  private loop!: Loop;
  private clients!: Receiver;
  private api: ApiFacts | undefined;
  private readonly pods = new Pods();

  constructor(
    private readonly world: World,
    private readonly mode: Mode,
    private readonly timeline: Timeline,
    servers: Servers,
    secrets: InstanceSecrets,
    private readonly settings: object = {},
  ) {
    const deliver = (ms, work) => this.later(ms, () => this.loop.turn(work));
    this.engine = new Engine({
      secrets,
      clock: { now: () => timeline.now, after: (ms, callback) => this.setTimer(ms, callback) },
      log: { ...SILENT, error: (fields, message) => void this.errors.push(`${message} ${JSON.stringify(fields)}`) },
      addon: undefined,
      first: true,
      datagrams: (loop, clients) => {
        [this.loop, this.clients] = [loop, clients];
        return {
          listen: () => Promise.reject(new Error("the simulation binds no address")),
          connect: ({ host }, receiver) => servers.connect(host, receiver, deliver),
          close() {},
        };
      },
      watchCluster: (options) =>
        (this.api = Object.assign(new ApiFacts((change) => options.onRecordsChange(change)), {
          current: true,
          pods: this.pods,
          podName: () => undefined,
          close() {},
        })),
    });
  }

  configure() {
    const { world } = this;
    const options = {
      ...MODES[this.mode],
      upstream: world.upstreams ? UPSTREAMS[world.upstreams] : LAN_RESOLVER,
      clusterDns: world.noClusterDns ? [] : CLUSTER_DNS,
      search: world.suffixes.map(({ name }) => name),
      relay: RELAY,
      watchApi: world.api,
      nodeName: world.api && "node",
      catchAll: world.catchAllAlways && "always",
      maxInFlight: world.tightBudget && 8,
      cacheEntries: 4096,
      cacheBytes: "1Mi",
      admin: "off",
      ...this.settings,
    };
    return this.engine.configure(resolveConfig(options), []);
  }

  /** A batch is dated by the real clock. One from the future has not aged on its way. */
  inheritFrom(old: Instance) {
    for (const batch of saveCache(old.engine)) restoreCache(this.engine, { ...batch, time: Infinity });
  }

  /** Lists the cluster anew, as the API's client does. */
  follow({ namespaces, objects }: ClusterState) {
    if (!this.api) return;
    const { api } = this;
    const tables = [api.namespaces, api.services, api.statefulSets, this.pods.table];
    for (const table of tables) table.mark();
    for (const name of namespaces) api.namespaces.put({ metadata: { name } });
    for (const { namespace, service, set } of objects) {
      if (service) api.services.put({ metadata: { name: service, namespace, resourceVersion: "1" } });
      if (set) api.statefulSets.put({ metadata: { name: set, namespace }, spec: { serviceName: service } });
    }
    for (const pod of this.world.pods) if (!pod.behindRelay && !pod.hostNetwork) this.listPod(pod);
    for (const table of tables) table.sweep();
  }

  receive(write: () => Packet, peer: Int32Array, socket: UdpSocket) {
    this.whenRunning(() => this.loop.turn(() => this.clients.receive(write(), peer, socket, false)));
  }

  /** Ends the process, with whatever it has under way. */
  exit() {
    this.loop.stop();
  }

  private listPod(pod: Pod) {
    const { pods, podSuffix } = this.world;
    const next = pods.find(({ replaces }) => replaces?.pod === pod.id);
    const [own, successor] = [this.statusOf(pod), next && this.statusOf(next)];
    if (!own || successor === "running") return;
    this.pods.table.put({
      metadata: { name: `pod-${pod.id}`, namespace: pod.namespace, deletionTimestamp: successor && "now" },
      spec: { dnsConfig: { searches: pod.ownSuffix && podSuffix ? [podSuffix.name] : [] } },
      status: { podIP: own === "running" ? addressOf(pod) : undefined },
    });
  }

  /** What the API says of the pod's start by now, if anything. */
  private statusOf({ replaces }: Pod) {
    const { now } = this.timeline;
    if (!replaces || replaces.at + POD_REPORT_MS <= now) return "running";
    return replaces.announced && replaces.at - POD_NOTICE_MS <= now ? "pending" : undefined;
  }

  private setTimer(ms: number, callback: () => void) {
    let cancelled = false;
    this.later(ms, () => cancelled || callback());
    return () => void (cancelled = true);
  }

  private later(ms: number, work: () => void) {
    this.timeline.after(ms, () => this.whenRunning(work));
  }

  private whenRunning(work: () => void) {
    if (this.pausedUntil > this.timeline.now) this.later(this.pausedUntil - this.timeline.now, work);
    else work();
  }
}
