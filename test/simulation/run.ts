// Plays a world once, with dnsweir in one mode, and returns all that could be seen from outside.
import { peerOf } from "../../src/net/datagrams.js";
import { createSecrets } from "../../src/runtime/instance-secrets.js";
import { Dice } from "./dice.js";
import { Instance, type Mode, POD_NOTICE_MS, POD_REPORT_MS } from "./instance.js";
import { type Stage, addressOf } from "./stage.js";
import { Servers } from "./servers.js";
import { type Nameserver, type Step, type StubCache, Walk } from "./stubs.js";
import { Timeline } from "./timeline.js";
import { isUnder } from "./truth.js";
import { type Question, type Reply, readReply, replyOf, writeQuery } from "./wire.js";
import { C, type Fault, type Pod } from "./world.js";

/** An instance that is told to stop answers what it has for this long. */
const DRAIN_MS = 4000;
/** No stub takes longer for a whole walk. */
const LONGEST_WALK_MS = 80_000;

export interface Trace {
  /** One for each of the world's lookups. */
  walks: Walk[];
  seenOutside: Map<string, number[]>;
  seenByFallback: Map<string, number[]>;
  errors: string[];
  instances: Instance[];
}

/** `settings` are added to the mode's. */
export async function run(stage: Stage, mode: Mode, settings?: object): Promise<Trace> {
  const { random } = Math;
  const dice = new Dice(stage.world.seed);
  Math.random = () => dice.fraction();
  try {
    return await new Run(stage, mode, settings).play();
  } finally {
    Math.random = random;
  }
}

class Run implements Nameserver {
  readonly timeline = new Timeline();
  private readonly dice: Dice;
  private readonly servers: Servers;
  private readonly secrets = createSecrets(1);
  private readonly instances: Instance[] = [];
  /** Those that take new queries: two during a handover. */
  private serving: Instance[] = [];
  private readonly walks: Walk[] = [];
  private readonly stubCaches = new Map<Pod, StubCache>();
  private readonly clients: { peer: Int32Array; steps: Map<string, Step> }[] = [];
  /** By the client's address and the name, the step that a verdict is about. */
  private readonly latestSteps = new Map<string, Map<string, Step>>();

  constructor(
    private readonly stage: Stage,
    private readonly mode: Mode,
    private readonly settings?: object,
  ) {
    const { world, truth, names } = stage;
    const dice = (this.dice = new Dice(world.seed));
    this.servers = new Servers(world, truth, names, this.timeline, dice);
    // Query IDs still come from the kernel. Nothing depends on them, as each reply finds its own socket.
    const words = () => dice.times(2, () => dice.below(2 ** 31));
    Object.assign(this.secrets, { key: words(), tag: words(), nonceLabel: "dnsweir-0123456789ab" });
    for (const pod of world.pods) {
      if (pod.stub === "caching") this.stubCaches.set(pod, new Map());
      const host = addressOf(pod);
      if (!this.latestSteps.has(host)) this.latestSteps.set(host, new Map());
      this.clients[pod.id] = { peer: peerOf({ host, port: 40_000 }), steps: this.latestSteps.get(host)! };
    }
  }

  async play(): Promise<Trace> {
    const { timeline, stage, walks } = this;
    const { world, truth } = stage;
    await this.start();
    const reports = world.pods.flatMap(({ replaces }) =>
      replaces ? [replaces.at + POD_REPORT_MS, ...(replaces.announced ? [replaces.at - POD_NOTICE_MS] : [])] : [],
    );
    for (const at of [...truth.states.slice(1).map(({ since }) => since), ...reports]) {
      timeline.after(at, () => this.instances.forEach((instance) => instance.follow(truth.stateAt(at))));
    }
    this.scheduleLookup(0);
    for (const fault of world.faults) {
      timeline.runUntil(fault.at);
      await this.begin(fault);
    }
    timeline.runUntil(Math.max(timeline.now, world.lookups.at(-1)?.at ?? 0));
    const limit = timeline.now + LONGEST_WALK_MS;
    while (timeline.now < limit && walks.some(({ endedAt }) => endedAt === Infinity))
      timeline.runUntil(timeline.now + 1000);
    // An audit's last verdicts come after the replies.
    timeline.runUntil(timeline.now + 2 * DRAIN_MS);
    const { seenOutside, seenByFallback } = this.servers;
    const { instances } = this;
    return { walks, seenOutside, seenByFallback, instances, errors: instances.flatMap(({ errors }) => errors) };
  }

  ask(pod: Pod, question: Question, type: number, step: Step, onReply: (reply: Reply) => void) {
    const { timeline, servers, serving } = this;
    if (pod.behindRelay && isUnder(question.name, C)) {
      const { truth } = this.stage;
      const reply = replyOf(truth.fromClusterDns(question.name, type, truth.stateAt(timeline.now)), type);
      return void timeline.after(1, () => onReply(reply));
    }
    if (servers.fate("client") === "silent") return;
    const { peer, steps } = this.clients[pod.id];
    steps.set(question.name, step);
    const instance = serving.length === 1 ? serving[0] : this.dice.pick(serving);
    instance.receive(() => writeQuery(1, question, type), peer, {
      send(message) {
        if (servers.fate("client") === "silent") return;
        const reply = readReply(message);
        timeline.after(1, () => onReply(reply));
      },
      close() {},
    });
  }

  private scheduleLookup(index: number) {
    const { timeline, stage } = this;
    if (index === stage.searches.length) return;
    const lookup = stage.world.lookups[index];
    const { pod, questions } = stage.searches[index];
    timeline.after(lookup.at - timeline.now, () => {
      this.walks.push(new Walk(this, pod, lookup, questions, this.stubCaches.get(pod)));
      this.scheduleLookup(index + 1);
    });
  }

  /** The faults of the process itself. Those of the network are the servers'. */
  private async begin({ kind, at, ms }: Fault) {
    const { timeline, serving } = this;
    if (kind === "pause") serving[0].pausedUntil = Math.max(serving[0].pausedUntil, at + ms);
    if (kind === "reload") await serving[0].configure();
    if (kind === "handover" && serving.length === 1) {
      const [old] = serving;
      (await this.start()).inheritFrom(old);
      timeline.after(ms, () => this.serving.shift());
      timeline.after(ms + DRAIN_MS, () => old.exit());
    }
  }

  private async start() {
    const { world, truth } = this.stage;
    const instance = new Instance(world, this.mode, this.timeline, this.servers, this.secrets, this.settings);
    await instance.configure();
    instance.follow(truth.stateAt(this.timeline.now));
    if (this.mode !== "off") {
      instance.engine.onVerdict(({ client, name, rule, action }) => {
        const step = this.latestSteps.get(client)!.get(name)!;
        step.rule = rule;
        step.denied ||= action === "denied" || action === "failed" || action === "would-deny";
      });
    }
    this.instances.push(instance);
    this.serving.push(instance);
    return instance;
  }
}
