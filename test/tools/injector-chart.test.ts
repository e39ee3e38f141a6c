// The injector's templates, rendered by helm.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { templateOf } from "../unit/sidecar/support.js";

const CHART = join(import.meta.dirname, "../../manifests/chart");

const LIST_LIMITS = { apiGroups: [""], resources: ["limitranges", "resourcequotas"], verbs: ["list"] };

function render(injector = {}, version = "1.29.0") {
  const input = JSON.stringify({ node: { enabled: false }, injector: { enabled: true, ...injector } });
  const args = ["template", "dnsweir", CHART, "-n", "dns", "--kube-version", version, "-f", "-"];
  const documents = parseAllDocuments(execFileSync("helm", args, { input, encoding: "utf8", stdio: "pipe" }));
  return (kind) => documents.map((document) => document.toJS()).filter((object) => object?.kind === kind);
}

test("below Kubernetes 1.29 the chart refuses, saying why", () => {
  expect(() => render({}, "1.28.15-eks-1")).toThrow(/needs Kubernetes 1\.29.*native sidecar/);
  expect(render({}, "1.29.0-gke.1")("Deployment")).toHaveLength(1);
});

test("by default: two replicas with a budget, failing open, with rights to their own configuration and to limits", () => {
  const all = render();
  const [{ metadata, webhooks }] = all("MutatingWebhookConfiguration");
  expect(all("Deployment")[0].spec.replicas).toBe(2);
  expect(all("PodDisruptionBudget")[0].spec.selector).toEqual(all("Deployment")[0].spec.selector);
  expect(webhooks.map(({ failurePolicy }) => failurePolicy)).toEqual(["Ignore", "Ignore"]);
  expect(all("ClusterRole")[0].rules).toMatchObject([{ resourceNames: [metadata.name] }, LIST_LIMITS]);
});

test("the sidecar's values reach the injector", () => {
  const sidecar = {
    firewall: "off",
    deny: ["*.*.home.net"],
    resources: { limits: { cpu: 0.5 } },
    extraArgs: ["--log-level=warn"],
    imagePullSecrets: ["login"],
  };
  const { args } = render({ sidecar })("Deployment")[0].spec.template.spec.containers[0];
  expect(templateOf(...args.slice(args.findIndex((arg) => arg.startsWith("--image="))))).toMatchObject({
    tuning: { firewall: ["off"], deny: sidecar.deny, "cpu-limit": ["0.5"], "memory-limit": ["128Mi"] },
    extraArgs: sidecar.extraArgs,
    imagePullSecrets: ["login"],
  });
});

test.each([
  [{}, 2],
  [{ kind: "ClusterIssuer", name: "internal" }, 0],
])(
  "with cert-manager and issuerRef %j, its certificate is served and it may only list limits",
  (issuerRef, issuers) => {
    const all = render({ certManager: { enabled: true, issuerRef } });
    const [{ metadata, webhooks }] = all("MutatingWebhookConfiguration");
    const from = metadata.annotations["cert-manager.io/inject-ca-from"];
    const { spec } = all("Certificate").find((certificate) => `dns/${certificate.metadata.name}` === from);
    expect(spec).toMatchObject({ issuerRef, dnsNames: [`${webhooks[0].clientConfig.service.name}.dns.svc`] });
    expect(all("Deployment")[0].spec.template.spec.volumes[0].secret.secretName).toBe(spec.secretName);
    expect([all("Issuer").length, all("ClusterRole")[0].rules]).toEqual([issuers, [LIST_LIMITS]]);
  },
);

test("with cert-manager and without readLimits, it has no rights and no token", () => {
  const all = render({ certManager: { enabled: true }, readLimits: false });
  const { automountServiceAccountToken, containers } = all("Deployment")[0].spec.template.spec;
  expect([all("ClusterRole"), automountServiceAccountToken]).toEqual([[], false]);
  expect(containers[0].args).toContain("--read-limits=false");
});
