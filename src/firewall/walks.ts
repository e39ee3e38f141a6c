// Follows each client's walks, and reads its queries by them. Allocates nothing.
import { NXDOMAIN } from "../wire/constants.js";
import type { Hasher } from "../wire/hash.js";
import type { Name } from "../wire/name.js";
import type { ClientTable } from "./client-table.js";
import type { Inventory } from "./inventory.js";
import { SVC } from "./kubernetes-names.js";
import { NO_NAMESPACE, type Namespaces } from "./namespaces.js";
import type { Client, SearchContext } from "./search-context.js";
import type { Topology } from "./topology.js";
import { LINGER_MS, NO_SLOT, WALK_MS, type WalkTable } from "./walk-table.js";

// A walk's slot, in 32-bit words. Its number, which orders walks that start in the same millisecond.
const SERIAL = 1;
// Until when `X.NS.svc.C` and `X.C` count as asked, and until when the walk counts after its latest reply, if that ends
// it.
const BEGUN_UNTIL = 2;
const WALKED_UNTIL = 3;
const LINGERS_UNTIL = 4;
// The NS of the latest `X.NS.svc.C`, or none if another walk has explained each. Pods share and reuse addresses, so
// also until when a walk from another NS may be open.
const NAMESPACE = 5;
const SHARED_UNTIL = 6;
/** In the low bits, the queries for `X.C` whose walk has not ended: A and AAAA count one each. */
const STATE = 7;
const UNDER_WAY = 0xff;
/** The stub asked for X bare before it walked, as it does from `ndots` dots on. So its last suffix ends the walk. */
const BARE_FIRST = 0x100;
/** Only `X.S.S` has shown the walk. That vouches for `X.S` as typed in full, and for no other name. */
const ONLY_DOUBLED = 0x200;
// `X.NS.svc.C` came with another NS. If that was another pod's first step, its second will follow.
/** It fitted a walk under way as a later step. So only a second step that is not due puts the namespace in doubt. */
const EXPLAINED_NAMESPACE = 0x400;
/** It came during a walk for X, and may well be another pod's. So any second step puts the namespace in doubt. */
const OTHER_NAMESPACE = 0x800;
/** Since the latest `X.C`, a step has had a reply after which a stub may stop unseen. */
const MAY_STOP = 0x1000;
/** In the high bits, how many steps under `svc.C` are still to follow the first steps. */
const DUE_STEP = 0x2000;
const MOST_DUE = 0xff * DUE_STEP;

/** A walk that has only begun is worth keeping for one resend. */
const BEGUN_MS = 6000;
/** A stub sends its next step within this time of a reply. That only ever withholds a denial or the shortcut. */
const NEXT_STEP_MS = 200;
/** A stub that is silent for this long may have stopped. The kernel cache has let go of its steps by then. */
const SILENT_MS = 500;
/** In place of a hash, for all of a pod's own suffixes under C. They share it, so as not to evict those outside. */
const UNDER_CLUSTER = 1;

// Beside the table, two words for each client: until when any walk of its counts, and any that had a first step. Then
// the latest walk's number.
const WALKER_SLOTS = 4096;
const LATEST = 2 * WALKER_SLOTS;
export const WALKERS_BYTES: number = 4 * (LATEST + 16);

// How well a walk explains a query: not at all, as one that has just ended, or as an open one. A newer walk scores
// higher.
const NOT_WALKED = 0;
const AGES = 1 << 24;
const OPEN = AGES + 1;

export class Walks {
  /** `time[0]` is the present. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
    private readonly table: WalkTable,
    private readonly walkers: Int32Array,
    private readonly clients: ClientTable,
    private readonly namespaces: Namespaces,
  ) {}

  /** Notes a query for a name under C, which may be any of a walk's first three steps. `at` is when it came. */
  note(
    asker: Client,
    name: Name,
    topology: Topology,
    context: SearchContext,
    at: number = this.time[0] | 0,
    inventory?: Inventory,
  ): void {
    const client = asker.clientHash;
    const inner = name.labels - topology.domain.labels;
    this.table.now = at;
    if (inner === 0) return;
    if (inner >= 2 && name.labelIs(inner - 1, SVC)) {
      // The name may be the first step for one X, the second for `X.NS`, and the third for `X.NS.svc`. Of the last two,
      // the walk that began later counts.
      const third = this.begunSlot(client, name, inner);
      const second = this.begunSlot(client, name, inner - 1);
      const isThird = third !== NO_SLOT && this.firstStepLeft(third) >= this.firstStepLeft(second);
      const longer = isThird ? third : second;
      const isDue = this.takeDueStep(longer);
      if (!isThird && second !== NO_SLOT) this.noteSecond(client, second, isDue);
      if (longer !== NO_SLOT) context.namespace = this.namespaceAt(longer, asker);
      if (inner >= 3) {
        // A later step of the longer walk counts as a first step too only in that walk's namespace.
        const namespace = this.namespaces.keep(name, inner - 2);
        if (isDue && this.table.words[longer + NAMESPACE] !== namespace)
          this.noteExplained(asker, name, inner - 2, inventory);
        else this.noteFirst(asker, name, inner - 2, namespace, topology);
      }
      // The third step for an X that ends in `.svc` is some other walk's first or second, which a stub may have cached.
      if (inner >= 3 && name.labelIs(inner - 2, SVC)) {
        this.noteThird(client, name, inner - 1, WALK_MS);
        context.set(inner - 1, "third-step");
      }
      if (!isThird) return;
      // Counted at its second step already. Counted twice, the walk would stay open after its last step.
      if (this.score(third) >= OPEN) return context.set(inner, "third-step");
    }
    context.namespace = this.namespaceAt(this.noteThird(client, name, inner, WALK_MS), asker);
    context.set(inner, "third-step");
  }

  /** Notes that the client has asked for `X.S.S`, the name. That shows a walk for `X.S`, even through a relay. */
  noteDoubled({ clientHash }: Client, name: Name, suffix: Name): void {
    this.noteThird(clientHash, name, name.labels - suffix.labels, WALK_MS, ONLY_DOUBLED);
  }

  /**
   * Notes a name under C that goes on with an open walk under a suffix of the pod's own, such as another `NS.svc.C`.
   */
  noteOwnClusterSuffix(client: Client, name: Name, topology: Topology): void {
    const { table } = this;
    const { clientHash } = client;
    if (client.pod || client.relay || !this.isWalking(walkerOf(clientHash) + 1)) return;
    for (let baseLabels = name.labels - topology.domain.labels - 1; baseLabels > 0; baseLabels--) {
      const slot = table.find(clientHash, name, baseLabels);
      if (this.score(slot) < OPEN || !this.wasJustAnswered(slot) || isOneOf(name, baseLabels, topology.laterSteps))
        continue;
      const namespace = this.namespaceAt(slot, client);
      if (!namespace || (baseLabels === topology.firstStepLabels(name) && name.labelIs(baseLabels, namespace)))
        continue;
      return void this.clients.noteSuffix(clientHash, UNDER_CLUSTER, this.hasher.ofName(name, baseLabels));
    }
  }

  /** Whether the client has lately asked for the name's first `baseLabels` labels under `NS.svc.C`. */
  hasBegun(client: number, name: Name, baseLabels: number): boolean {
    return this.begunSlot(client, name, baseLabels) !== NO_SLOT;
  }

  /** The client's namespace, if the API or an earlier walk has shown it. */
  knownNamespace(client: Client): Name | undefined {
    return client.pod?.namespace ?? this.namespaces.recall(this.clients.namespace(client.clientHash));
  }

  /** The client's namespace, as far as it is known. Until it is, a name that reads like a first step gives a guess. */
  namespaceOf(client: Client, name: Name, topology: Topology): Name | undefined {
    const { namespaces } = this;
    const known = this.knownNamespace(client);
    const baseLabels = topology.firstStepLabels(name);
    return known ?? (baseLabels >= 2 ? namespaces.recall(namespaces.keep(name, baseLabels)) : undefined);
  }

  /**
   * Reads a name outside C: whole, or as `X.S`. An open walk counts before an ended one, and a newer before an older.
   */
  read(client: Client, name: Name, topology: Topology, context: SearchContext, at: number = this.time[0] | 0): void {
    const { table } = this;
    const { clientHash } = client;
    const { suffixes } = topology;
    table.now = at;
    const suffix = (context.suffix = topology.suffixOf(name));
    context.set(context.spelledLabels(name), "spelling");
    context.namespace = client.pod?.namespace;
    // A client that is not walking at all is spared the look into a table that is too large for the processor's cache.
    if (!this.isWalking(walkerOf(clientHash))) return;

    let slot = table.find(clientHash, name, name.labels);
    let best = this.score(slot);
    // The bare name is the last step, which is sent again if its reply is lost. So it counts for the walk's whole time.
    if (best !== NOT_WALKED || (!suffix && table.left(slot, WALKED_UNTIL) > 0)) context.set(name.labels, "walk");
    if (best >= OPEN) {
      // Where both walks are open, this one can at worst forward a query that might have been denied.
      if (!this.isBareFirst(slot)) this.clients.noteWholeWalk(clientHash);
      // No second step has followed the step in another namespace, so that was a suffix of the client's own.
      if (table.words[slot + STATE] & OTHER_NAMESPACE)
        this.clients.noteSuffix(clientHash, UNDER_CLUSTER, this.hasher.ofName(name, name.labels));
    } else {
      for (let i = 0; suffix && i < suffixes.length; i++) {
        const baseLabels = name.labels - suffixes[i].labels;
        const other = baseLabels > 0 && name.endsWith(suffixes[i]) ? table.find(clientHash, name, baseLabels) : NO_SLOT;
        const score = this.score(other);
        if (score <= best || (table.words[other + STATE] & ONLY_DOUBLED) !== 0) continue;
        best = score;
        slot = other;
        context.suffix = suffixes[i];
        context.set(baseLabels, "walk");
        context.ended = this.hasEnded(other) || this.hasGoneSilent(other);
      }
    }
    if (!context.walked && !client.relay && this.isWalking(walkerOf(clientHash) + 1))
      slot = this.readOwnSuffix(client, name, context);
    if (context.source !== "walk" && context.source !== "own-suffix") return;
    context.namespace = this.namespaceAt(slot, client);
    context.bareFirst = this.isBareFirst(slot);
    const last = client.pod?.ownSuffixes.at(-1) ?? topology.lastSuffix;
    context.isLast =
      context.bareFirst && last ? hasSuffix(name, context.baseLabels, last) : context.baseLabels === name.labels;
  }

  /** Notes the reply to a query. Records end a walk at any step, and its last step ends it with any reply. */
  noteReply(
    { clientHash: client }: Client,
    name: Name,
    context: SearchContext,
    rcode: number,
    answers: number,
    at: number = this.time[0] | 0,
  ): void {
    const { table } = this;
    const { baseLabels, source } = context;
    const found = answers > 0 && rcode !== NXDOMAIN;
    table.now = at;
    if (source !== "spelling" && source !== "unproven-suffix") {
      // The other query of the A and AAAA pair may get no records, and the stub stops all the same.
      const queries = found && baseLabels < name.labels ? 2 : Number(context.isLast);
      this.settle(client, name, baseLabels, queries, source === "third-step" && rcode === NXDOMAIN ? 0 : MAY_STOP);
    } else if (baseLabels > 0 && context.mayBeginBareFirst(name, rcode, answers)) {
      table.words[table.lock(client, name, name.labels) + STATE] |= BARE_FIRST;
      table.unlock(client, 0);
    }
  }

  /**
   * Looks for a walk whose X the name starts with, and for a suffix of the pod's own after that. Where the pod's search
   * list is not known, a suffix is its own once it has followed two different X, each before its walk had ended.
   * Returns the walk's slot.
   */
  private readOwnSuffix(client: Client, name: Name, context: SearchContext): number {
    const { table, hasher, clients } = this;
    const { clientHash, pod } = client;
    for (let baseLabels = name.labels - 1; baseLabels > 0; baseLabels--) {
      const slot = table.find(clientHash, name, baseLabels);
      const score = this.score(slot);
      if (score === NOT_WALKED || (table.words[slot + STATE] & ONLY_DOUBLED) !== 0) continue;
      const isNext = this.wasJustAnswered(slot);
      const isProof = !pod && isNext && score >= OPEN && !this.isBareFirst(slot);
      const suffix = hasher.hash(name.bytes, name.starts[baseLabels], name.length);
      const wasKnown = pod ? isOneOf(name, baseLabels, pod.ownSuffixes) : clients.hasSuffix(clientHash, suffix);
      // A longer X has a walk too, under a suffix that is not known. Only an open walk under a known one counts before
      // it.
      if (context.source === "unproven-suffix" ? score < OPEN || !wasKnown : !isProof && !wasKnown) continue;
      context.set(baseLabels, "unproven-suffix");
      if (!((isProof && clients.noteSuffix(clientHash, suffix, hasher.ofName(name, baseLabels))) || wasKnown)) continue;
      context.source = "own-suffix";
      // A walk can stay open unseen, and a bare-first one goes on past its last S. So a suffix that was only learnt denies
      // a real record just as the next step, and not by the query that proves it.
      const isOpen = !this.hasEnded(slot) || (!pod && this.isBareFirst(slot));
      context.ended = !isOpen || this.hasGoneSilent(slot) || (!pod && !(isNext && wasKnown));
      return slot;
    }
    return NO_SLOT;
  }

  private wasJustAnswered(slot: number): boolean {
    return this.table.left(slot, LINGERS_UNTIL) > LINGER_MS - NEXT_STEP_MS;
  }

  /**
   * Whether a walk has not gone on from a reply at which it may have ended: musl stops at NODATA or SERVFAIL, and any stub
   * at a suffix of the pod's own or at a step that it has cached. `X.S` is then a full name or a resend.
   */
  private hasGoneSilent(slot: number): boolean {
    const { table } = this;
    return (table.words[slot + STATE] & MAY_STOP) !== 0 && table.left(slot, LINGERS_UNTIL) <= LINGER_MS - SILENT_MS;
  }

  private isWalking(word: number): boolean {
    return this.walkers[word] !== 0 && ((this.walkers[word] - this.table.now) | 0) > 0;
  }

  /**
   * The namespace of the walk's own first step. The API may not know yet that the address has passed to another pod.
   */
  private namespaceAt(slot: number, { pod }: Client): Name | undefined {
    const { table } = this;
    if (table.left(slot, BEGUN_UNTIL) === 0) return pod?.namespace;
    const latest = this.namespaces.recall(table.words[slot + NAMESPACE]);
    return table.left(slot, SHARED_UNTIL) === 0 || (latest && pod?.namespace.equals(latest)) ? latest : undefined;
  }

  private begunSlot(client: number, name: Name, baseLabels: number): number {
    const slot = this.table.find(client, name, baseLabels);
    return this.table.left(slot, BEGUN_UNTIL) > 0 ? slot : NO_SLOT;
  }

  /** For how many milliseconds more the walk's first step counts. One that another walk has explained does not. */
  private firstStepLeft(slot: number): number {
    return slot === NO_SLOT || this.table.words[slot + NAMESPACE] === NO_NAMESPACE
      ? 0
      : this.table.left(slot, BEGUN_UNTIL);
  }

  private hasEnded(slot: number): boolean {
    return (this.table.words[slot + STATE] & UNDER_WAY) === 0;
  }

  private isBareFirst(slot: number): boolean {
    return (this.table.words[slot + STATE] & BARE_FIRST) !== 0;
  }

  private score(slot: number): number {
    const { table } = this;
    if (table.left(slot, WALKED_UNTIL) === 0) return NOT_WALKED;
    const freshness = AGES - ((this.walkers[LATEST] - table.words[slot + SERIAL]) & (AGES - 1));
    if (!this.hasEnded(slot)) return AGES + freshness;
    // The last step is sent again if its reply is lost.
    return table.left(slot, LINGERS_UNTIL) > 0 || this.isBareFirst(slot) ? freshness : NOT_WALKED;
  }

  /**
   * `X.NS.svc.C`, where a walk for a longer name had that step to send. At an address that is no known pod's, it may be
   * the first step of a pod in NS all the same. Unless the API has NS, only a second step that is not due can show that.
   */
  private noteExplained({ clientHash, pod }: Client, name: Name, baseLabels: number, inventory?: Inventory): void {
    const { table } = this;
    if (pod) return;
    const slot = table.lock(clientHash, name, baseLabels);
    if (table.left(slot, BEGUN_UNTIL) === 0) this.begin(slot, NO_NAMESPACE);
    if (inventory?.hasNamespace(name, baseLabels)) table.words[slot + SHARED_UNTIL] = table.now + WALK_MS;
    else table.words[slot + STATE] |= EXPLAINED_NAMESPACE;
    this.unlockBegun(clientHash, slot);
  }

  private begin(slot: number, namespace: number): void {
    const { words, now } = this.table;
    if (this.table.left(slot, BEGUN_UNTIL) === 0)
      words[slot + STATE] &= UNDER_WAY | BARE_FIRST | ONLY_DOUBLED | MAY_STOP;
    words[slot + NAMESPACE] = namespace;
    words[slot + BEGUN_UNTIL] = now + WALK_MS;
  }

  private unlockBegun(client: number, slot: number): void {
    this.table.unlock(client, Math.max(BEGUN_MS, this.score(slot) >= OPEN ? this.table.left(slot, WALKED_UNTIL) : 0));
  }

  /** `X.NS.svc.C`. */
  private noteFirst(asker: Client, name: Name, baseLabels: number, namespace: number, topology: Topology): void {
    const { table } = this;
    const { words } = table;
    const client = asker.clientHash;
    const slot = table.lock(client, name, baseLabels);
    const isOpen = this.score(slot) >= OPEN;
    const isOther = this.firstStepLeft(slot) > 0 && words[slot + NAMESPACE] !== namespace;
    if (isOther && isOpen && this.isListed(asker, name, baseLabels, topology)) {
      words[slot + STATE] |= EXPLAINED_NAMESPACE;
    } else if (isOther && isOpen && !asker.pod) {
      words[slot + STATE] |= OTHER_NAMESPACE;
    } else {
      if (isOther) words[slot + SHARED_UNTIL] = words[slot + BEGUN_UNTIL];
      this.begin(slot, namespace);
      // For an X that ends in `.svc`, the third step lies under `svc.C` too.
      if (words[slot + STATE] < MOST_DUE) words[slot + STATE] += (name.labelIs(baseLabels - 1, SVC) ? 2 : 1) * DUE_STEP;
    }
    this.unlockBegun(client, slot);
  }

  /** Whether the walk had a step still to send. A walk that is past it does not explain another query for that name. */
  private takeDueStep(slot: number): boolean {
    const { words } = this.table;
    if (slot === NO_SLOT || words[slot + STATE] < DUE_STEP) return false;
    Atomics.sub(words, slot + STATE, DUE_STEP);
    return true;
  }

  /** Whether the suffix under C that follows X is on the client's search list, as far as that is known or learnt. */
  private isListed({ pod, clientHash }: Client, name: Name, baseLabels: number, topology: Topology): boolean {
    if (isOneOf(name, baseLabels, topology.laterSteps)) return true;
    return pod ? isOneOf(name, baseLabels, pod.ownSuffixes) : this.clients.hasSuffix(clientHash, UNDER_CLUSTER);
  }

  /** `X.svc.C`, for a walk that has had its first step. */
  private noteSecond(client: number, slot: number, isDue: boolean): void {
    const { words, now } = this.table;
    if (words[slot + STATE] & (isDue ? OTHER_NAMESPACE : OTHER_NAMESPACE | EXPLAINED_NAMESPACE)) {
      words[slot + SHARED_UNTIL] = now + WALK_MS;
      Atomics.and(words, slot + STATE, ~OTHER_NAMESPACE);
    } else this.clients.noteNamespace(client, words[slot + NAMESPACE]);
  }

  /** `X.C`. Returns the walk's slot. */
  private noteThird(client: number, name: Name, baseLabels: number, worthMs: number, flag = 0): number {
    const { table, walkers } = this;
    const { words } = table;
    const slot = table.lock(client, name, baseLabels);
    if (table.left(slot, WALKED_UNTIL) === 0) words[slot + STATE] &= ~UNDER_WAY;
    if ((words[slot + STATE] & UNDER_WAY) < UNDER_WAY) words[slot + STATE]++;
    words[slot + STATE] = (words[slot + STATE] & ~(ONLY_DOUBLED | MAY_STOP)) | flag;
    words[slot + SERIAL] = ++walkers[LATEST];
    walkers[walkerOf(client)] = words[slot + WALKED_UNTIL] = table.now + WALK_MS;
    if (table.left(slot, BEGUN_UNTIL) > 0) walkers[walkerOf(client) + 1] = table.now + WALK_MS;
    table.unlock(client, worthMs);
    return slot;
  }

  /** Notes a step's reply, which ends the walk for this many of the queries under way. */
  private settle(client: number, name: Name, baseLabels: number, queries: number, flag: number): void {
    const { table } = this;
    const { words } = table;
    const slot = table.lock(client, name, baseLabels);
    const before = words[slot + STATE] & UNDER_WAY;
    words[slot + STATE] = (words[slot + STATE] - Math.min(before, queries)) | flag;
    if (before > 0) words[slot + LINGERS_UNTIL] = table.now + LINGER_MS;
    table.unlock(client, before > queries ? table.left(slot, WALKED_UNTIL) : 0);
  }
}

function walkerOf(client: number): number {
  return 2 * (client & (WALKER_SLOTS - 1));
}

/** Whether the name's labels from `from` on are one of these. */
function isOneOf(name: Name, from: number, suffixes: readonly Name[]): boolean {
  for (let i = 0; i < suffixes.length; i++) if (hasSuffix(name, from, suffixes[i])) return true;
  return false;
}

function hasSuffix(name: Name, from: number, suffix: Name): boolean {
  return suffix.labels === name.labels - from && name.endsWith(suffix);
}
