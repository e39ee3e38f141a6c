// Faults that resolvers report in their own words, among the queries.

export interface Finding {
  /** Stable, for scripts. */
  id: string;
  cause: string;
  cure: string;
}

const POINT_KUBELET =
  "Point kubelet's resolvConf at a file that names the real resolvers (with systemd-resolved: " +
  "/run/systemd/resolve/resolv.conf), and restart kubelet and CoreDNS.";

const SYMPTOMS: readonly (Finding & { pattern: RegExp })[] = [
  {
    id: "loop",
    pattern: /plugin\/loop: .*(?:detected|seen)|not using nameserver \S+ - query loop detected/i,
    cause: "The resolver found a forwarding loop: its upstream sends queries back to it, as 127.0.0.53 does in a pod.",
    cure: `Give it an upstream that is not itself. ${POINT_KUBELET}`,
  },
  {
    id: "resolved-stub",
    pattern: /using nameserver 127\.0\.0\.53#|->127\.0\.0\.53:53/,
    cause: "The resolver forwards to 127.0.0.53, the systemd-resolved stub, which loops or is not there in a pod.",
    cure: POINT_KUBELET,
  },
  {
    id: "no-nameserver",
    pattern: /no nameservers found|no servers found in|no upstream servers configured/,
    cause: "The resolver read a resolv.conf with no nameserver, as happens while that file is rewritten at boot.",
    cure: "Name the upstreams in its config. dnsweir keeps the last good nameservers when the file has none.",
  },
  {
    id: "no-pod-network",
    pattern:
      /waiting (?:for Kubernetes API|on: "kubernetes")|unsynced Kubernetes API|Failed to (?:list|watch).*dial tcp/,
    cause: "CoreDNS could not reach the Kubernetes API, as happens before the pod network and kube-proxy are up.",
    cure: "Check the CNI and kube-proxy. dnsweir on the node serves outside names without either.",
  },
  {
    id: "overload",
    pattern: /Maximum number of concurrent DNS queries|Rate-limiting /,
    cause: "The resolver refused queries because it had too many: a flood of cluster names, or a loop.",
    cure: "Stop the names below before they reach it, and check that its upstream does not forward back to it.",
  },
];

/** The fault that a line reports, if any. */
export function symptomOf(message: string): Finding | undefined {
  const symptom = SYMPTOMS.find(({ pattern }) => pattern.test(message));
  return symptom && { id: symptom.id, cause: symptom.cause, cure: symptom.cure };
}
