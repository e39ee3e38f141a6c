// What the kernel looks a query up by: query_key_t in native/bpf/layout.h. Allocates nothing.
import { DO } from "../../wire/constants.js";
import type { Name } from "../../wire/name.js";
import type { Request } from "../../wire/request.js";
import { AMBIGUOUS, NO_SHORTCUT } from "./trails.js";

/** Longer names pass to the socket. */
export const MAX_KEY_NAME = 128;

// In words.
export const OWNER = 0;
const FIRST_STEP = 1;
const NAME = 8;
export const KEY_WORDS: number = NAME + MAX_KEY_NAME / 4;
// In half words.
const FLAGS = 8;
const EDNS_SIZE = 9;
const EDNS_FLAGS = 10;
const TYPE = 11;
const CLASS = 12;
const NAME_LENGTH = 13;
const SCOPE = 14;
const CONDITION = 15;

export class QueryKey {
  readonly words = new Int32Array(new ArrayBuffer(4 * KEY_WORDS));
  readonly bytes = new Uint8Array(this.words.buffer);
  private readonly halves = new Uint16Array(this.words.buffer);

  /** How many of the bytes are not padding. */
  get length(): number {
    return 4 * NAME + this.halves[NAME_LENGTH];
  }

  /** Becomes the key of this request from any client of the scope. */
  set(request: Request, scope: number): void {
    const { halves, bytes } = this;
    const { name } = request;
    this.words.fill(0);
    halves[SCOPE] = scope;
    halves[FLAGS] = request.flags;
    halves[EDNS_SIZE] = request.edns;
    halves[EDNS_FLAGS] = request.dnssecOk ? DO : 0;
    halves[TYPE] = request.type;
    halves[CLASS] = request.class;
    halves[NAME_LENGTH] = name.length;
    for (let i = 0; i < name.length; i++) bytes[4 * NAME + i] = name.bytes[i];
  }

  /** Narrows it to one client, which has no walk open among the names with this first label. */
  setOwner(owner: number): void {
    this.words[OWNER] = owner;
  }

  /** Widens that to any time at which the client may be given the shortcut for such a name. */
  setShortcut(): void {
    this.halves[CONDITION] = NO_SHORTCUT;
  }

  /** Narrows it instead to the moment after that client has taken these steps. */
  setTrail(first: number, second: number, third: number, ambiguous: boolean): void {
    const { words } = this;
    words[FIRST_STEP] = first ^ words[OWNER];
    words[FIRST_STEP + 1] = second ^ words[OWNER];
    words[FIRST_STEP + 2] = third ^ words[OWNER];
    this.halves[CONDITION] = ambiguous ? AMBIGUOUS : 0;
  }

  get owner(): number {
    return this.words[OWNER];
  }

  get ambiguous(): boolean {
    return this.halves[CONDITION] === AMBIGUOUS;
  }

  get scope(): number {
    return this.halves[SCOPE];
  }

  readName(name: Name): Name {
    name.read(this.bytes, 4 * NAME, this.length);
    return name;
  }

  /** The reverse of `set`. */
  readRequest(request: Request): void {
    const { halves } = this;
    request.reset();
    request.hasQuestion = true;
    this.readName(request.name);
    request.flags = halves[FLAGS];
    request.edns = halves[EDNS_SIZE];
    request.dnssecOk = halves[EDNS_FLAGS] !== 0;
    request.type = halves[TYPE];
    request.class = halves[CLASS];
  }
}
