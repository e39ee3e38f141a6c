// The addresses of a run and the names that exist in it, which programs/responder.c serves.
export const UPSTREAM = "127.0.1.1";
export const CLUSTER_DNS = "127.0.1.2";
export const CLUSTER_DOMAIN = "cluster.local";
export const NODE_SUFFIX = "home.net";
/** The search list of a pod in the namespace `shop`. */
export const SEARCH = [`shop.svc.${CLUSTER_DOMAIN}`, `svc.${CLUSTER_DOMAIN}`, CLUSTER_DOMAIN, NODE_SUFFIX];

export type Transport = "udp" | "tcp";

export interface Question {
  name: string;
  type: "A" | "AAAA";
  /** Questions with one number come from one client. */
  client?: number;
  /** Whether a `--deny` pattern covers it. */
  denied?: boolean;
}

export interface Answer {
  rcode: "NOERROR" | "NXDOMAIN";
  address?: string;
}

export function publicName(label: string): string {
  return `${label}.example.com`;
}

export function serviceName(index: number): string {
  return `service-${index}.${SEARCH[0]}`;
}

function isService(name: string): boolean {
  return /^(service-\d+\.shop|backend-\d+\.billing)\.svc\.cluster\.local$/.test(name);
}

export function exists({ name, denied }: Question): boolean {
  return !denied && (name.endsWith(".example.com") || /^box-\d+\.home\.net$/.test(name) || isService(name));
}

/** Each name has addresses of its own, so that another name's answer is seen to be wrong. */
export function rightAnswer(question: Question): Answer {
  if (!exists(question)) return { rcode: "NXDOMAIN" };
  const { name, type } = question;
  let hash = 0x811c9dc5; // FNV-1a
  for (const byte of Buffer.from(`${name}.`)) hash = Math.imul(hash ^ byte, 0x01000193);
  if (type === "A") return { rcode: "NOERROR", address: `198.18.${(hash >>> 8) & 0xff}.${hash & 0xff}` };
  if (isService(name)) return { rcode: "NOERROR" };
  const groups = [hash >>> 16, hash & 0xffff].map((group) => (group | 0x1000).toString(16));
  return { rcode: "NOERROR", address: `2001:db8::${groups.join(":")}` };
}
