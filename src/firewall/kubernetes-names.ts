// How Kubernetes names things in DNS. The functions that take a Name allocate nothing.
import { Name } from "../wire/name.js";

export const SVC: Name = Name.of("svc");
export const POD: Name = Name.of("pod");
/** The domain of multi-cluster Services, which is the same in every cluster. */
export const CLUSTERSET: Name = Name.of("clusterset.local");
export const CLUSTERSET_SERVICES: Name = Name.of("svc.clusterset.local");
/** The namespace and the Service that every cluster has. */
export const DEFAULT_NAMESPACE = "default";
export const API_SERVICE = "kubernetes.default";
/** What charts add to a StatefulSet's name to name its Service. */
export const SET_SERVICE_ENDINGS: readonly string[] = ["", "-headless"];

const DASH = 0x2d;
const ZERO = 0x30;
const NINE = 0x39;
const UNDERSCORE = 0x5f;

/**
 * The length of SET if the bytes from `start` up to `end` spell `SET-N`, a StatefulSet's member; otherwise 0.
 * Kubernetes never pads an ordinal, so `web-01` is some other machine.
 */
function setLengthOf(bytes: Uint8Array, start: number, end: number): number {
  let digits = end;
  while (digits > start && bytes[digits - 1] >= ZERO && bytes[digits - 1] <= NINE) digits--;
  if (digits === end || digits - 1 <= start || bytes[digits - 1] !== DASH) return 0;
  return bytes[digits] === ZERO && digits + 1 < end ? 0 : digits - 1 - start;
}

/** The length of SET if label `at` is `SET-N`; otherwise 0. */
export function setLength(name: Name, at: number): number {
  return at < name.labels ? setLengthOf(name.bytes, name.starts[at] + 1, name.starts[at + 1]) : 0;
}

/** SET if the label is `SET-N`. */
export function setOf(label: string): string | undefined {
  const bytes = Buffer.from(label, "latin1");
  return label.slice(0, setLengthOf(bytes, 0, bytes.length)) || undefined;
}

/** The index of the first label, of those before `to`, that is no `_port` or `_protocol` label. */
export function skipUnderscores(name: Name, to: number): number {
  let from = 0;
  while (from < to && name.bytes[name.starts[from] + 1] === UNDERSCORE) from++;
  return from;
}

/** One name for all the members of a StatefulSet: `etcd-7.x` gives `etcd-*.x`. Other names stay. */
export function nameGroup(name: string): string {
  const [, ports = "", label = "", rest = ""] = /^((?:_[^.]*\.)*)([^.]+)(.*)$/s.exec(name) ?? [];
  const set = setOf(label);
  return set ? `${ports}${set}-*${rest}` : name;
}
