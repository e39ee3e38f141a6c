// Ends the cached answers for a Service as soon as the API reports a change to it, without searching the cache:
// it notes when each changed, and a hit is compared with that. The comparison allocates nothing.
import type { Loop } from "../../base/loop.js";
import type { Hasher } from "../../wire/hash.js";
import { Name } from "../../wire/name.js";
import type { Entry } from "./cache.js";

/** Services that share a slot end each other's answers, which costs a miss and no more. */
const SLOTS = 4096;
/** For reverse names, which may belong to any Service. */
const ANY = SLOTS;
const ARPA = Name.of("arpa");
/** Cluster DNS watches the same API, and may be this far behind. What it says until then is not kept. */
const LAG_MS = 1000;

export class ServiceChanges {
  /** Gets the label of each Service that changes. */
  onChange: ((service: Name) => void) | undefined = undefined;
  private readonly settledAt = new Float64Array(SLOTS + 1);
  private any = false;

  constructor(
    private readonly hasher: Hasher,
    private readonly loop: Loop,
  ) {}

  note(service: string, namespace: string): void {
    const name = Name.parse(`${service}.${namespace}`);
    if (!name) return;
    this.any = true;
    this.settledAt[this.slotOf(name, 0)] = this.settledAt[ANY] = this.loop.clock.now() + LAG_MS;
    this.onChange?.(new Name().assign(name, 0, 1));
  }

  /** Whether the entry, for a name that cluster DNS answered, is from before a change. `services` is `svc.C`. */
  outdates(entry: Pick<Entry, "storedAt">, name: Name, services: Name): boolean {
    if (!this.any) return false;
    const service = name.labels - services.labels - 2;
    if (service >= 0 && name.endsWith(services)) return entry.storedAt < this.settledAt[this.slotOf(name, service)];
    // A walk's other steps are no Service's, and must stay at hand for an outage.
    return name.endsWith(ARPA) && entry.storedAt < this.settledAt[ANY];
  }

  private slotOf(name: Name, service: number): number {
    return this.hasher.hash(name.bytes, name.starts[service], name.starts[service + 2]) & (SLOTS - 1);
  }
}
