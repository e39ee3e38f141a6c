/** The `-N` that ends the first label, after any `_port._proto.` labels. */
const ORDINAL = /^((?:_[^.]*\.)*[^.]+)-\d+(?=\.|$)/;

/** One name for all the members of a StatefulSet: `arelon-etcd-7.x` gives `arelon-etcd-*.x`. Other names stay. */
export function nameGroup(name: string): string {
  const match = ORDINAL.exec(name);
  return match ? `${match[1]}-*${name.slice(match[0].length)}` : name;
}
