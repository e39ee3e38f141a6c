// Keeps the entries that are in demand from expiring, and removes the others when they have.
import type { Revalidator } from "../cache/revalidator.js";
import type { Admission } from "./admission.js";
import { type KernelEntry, MAX_ENTRIES, type Table } from "./table.js";

/** How long before its end an entry is renewed: two ticks, one to start the refresh and one to find it done. */
const LEAD_MS = 490;
/** What is not urgent waits for a multiple of this, so that it shares one wake-up. */
const SLOW_TICK_MS = 1000;
/** An entry is in demand if it was asked for more than once, the last time within this. */
const DEMAND_MS = 20_000;
/** The revalidator is told of that demand this often. */
const REMIND_MS = 4000;
const WANTED_SECONDS = (DEMAND_MS + REMIND_MS) / 1000;
/** Any other that a change has ended is judged again if it was used within this, and that needs no query. */
const SPARE_MS = 10_000;
/** How long after its expiry an entry is still tried, while its refresh may be under way. */
const PATIENCE_MS = 1500;
/** Time for a nearby server to answer. */
const RETRY_MS = 100;
/** A round of the revalidator renews what ends within this, so one pass that looks as far ahead follows it. */
const ROUND_AHEAD_MS = 2500;
/** Some milliseconds' work, so that queries get their turn in between. */
const MAX_A_TURN = 512;

export function slowTickAfter(time: number): number {
  return time - (time % SLOW_TICK_MS) + SLOW_TICK_MS;
}

export class Renewals {
  /** No entry is due before this. */
  nextAt = Infinity;
  private rounds = 0;
  /** By place, when each entry is next looked at. */
  private readonly dueAt = new Float64Array(MAX_ENTRIES).fill(Infinity);

  constructor(
    private readonly table: Table,
    private readonly admission: Admission,
    private readonly revalidator: Revalidator,
    private readonly time: Float64Array,
  ) {}

  /** For an entry that has been asked for again: has the negative answers behind it kept fresh. */
  noteRepeat(entry: KernelEntry): void {
    entry.repeated = true;
    if (entry.usedAt < entry.remindAt) return;
    const { facts, size } = entry.basis;
    entry.remindAt = entry.usedAt + REMIND_MS;
    if (entry.cache === "hit" && entry.answers === 0) this.revalidator.want(entry.source, WANTED_SECONDS);
    for (let i = 0; i < size; i++) if (facts[i].answerBytes === 0) this.revalidator.want(facts[i].hash, WANTED_SECONDS);
  }

  /** For an entry that has been given a new expiry. */
  schedule(entry: KernelEntry): void {
    const dueAt = Math.max(entry.expiresAt - LEAD_MS, this.time[0] + RETRY_MS);
    this.lookAgain(entry, entry.repeated ? dueAt : slowTickAfter(Math.max(dueAt - SLOW_TICK_MS, this.time[0])));
  }

  /** Ends the entry now, because something that it rests on has changed, and has it judged again. */
  cutShort(entry: KernelEntry): void {
    if (!entry.live) return;
    entry.cutShort ||= entry.expiresAt > this.time[0];
    entry.limit = -Infinity;
    this.table.expire(entry);
    this.nextAt = this.dueAt[entry.place] = 0;
  }

  run(prefetch: boolean): void {
    const { dueAt } = this;
    const { entries } = this.table;
    const now = this.time[0];
    const horizon = this.rounds === this.revalidator.rounds ? now : now + ROUND_AHEAD_MS;
    if (horizon === now && now < this.nextAt) return;
    this.rounds = this.revalidator.rounds;
    let next = (this.nextAt = Infinity);
    for (let place = 0, left = MAX_A_TURN; place < entries.length; place++) {
      if (dueAt[place] <= horizon && left > 0) {
        const entry = entries[place];
        if (!entry.live) dueAt[place] = Infinity;
        else if (!this.followFacts(entry) && dueAt[place] <= now) {
          left--;
          dueAt[place] = Infinity;
          this.review(entry, prefetch);
        }
      }
      if (dueAt[place] < next) next = dueAt[place];
    }
    this.nextAt = Math.min(this.nextAt, next);
  }

  private lookAgain(entry: KernelEntry, time: number): void {
    this.dueAt[entry.place] = time;
    if (time < this.nextAt) this.nextAt = time;
  }

  /** Most entries share their facts with others. Where one of those has had them renewed, this one needs no rehearsal. */
  private followFacts(entry: KernelEntry): boolean {
    const now = this.time[0];
    const limit = Math.min(entry.limit, entry.sourceExpiresAt);
    const weakest = limit < now + LEAD_MS || now - entry.usedAt > DEMAND_MS ? undefined : entry.basis.weakest();
    if (weakest === undefined || weakest.expiresAt < now + (weakest.refreshing ? 0 : LEAD_MS)) return false;
    this.table.setExpiry(entry, Math.min(weakest.expiresAt, limit));
    this.schedule(entry);
    return true;
  }

  private review(entry: KernelEntry, prefetch: boolean): void {
    const now = this.time[0];
    const { expiresAt, cutShort } = entry;
    const unused = now - entry.usedAt;
    const inDemand = prefetch && entry.repeated && unused < DEMAND_MS && now < expiresAt + PATIENCE_MS;
    const renewed = inDemand || (cutShort && unused < SPARE_MS) ? this.rehearse(entry, inDemand) : undefined;
    entry.cutShort = false;
    if (renewed) this.schedule(renewed);
    else if (entry.live && inDemand) this.lookAgain(entry, now + RETRY_MS);
    else if (entry.live && expiresAt > now) this.lookAgain(entry, slowTickAfter(now));
    else if (entry.live) this.table.remove(entry);
  }

  /** Only a rehearsal that succeeds lets the entry follow its facts again. */
  private rehearse(entry: KernelEntry, refresh: boolean): KernelEntry | undefined {
    entry.limit = -Infinity;
    return this.admission.renew(entry, refresh);
  }
}
