/**
 * The C of kubelet's search list, `NAMESPACE.svc.C svc.C C`. All three must be there: the namespace may itself be
 * `svc`, and kubespray gives its nodes the first two.
 */
export function clusterDomainOf(search: readonly string[]): string | undefined {
  return search.find((domain) => search.includes(`svc.${domain}`) && search.some((s) => s.endsWith(`.svc.${domain}`)));
}
