// What the sidecar's tests and its measurement share.
import { expect, vi } from "vitest";
import { clientSpec, helmInstall, kubectlWith, rolledOut } from "./harness/index.js";

export const RELEASE = "dnsweir-sidecar";
export const INJECTOR = `${RELEASE}-injector`;
export const RESTRICTED = { "pod-security.kubernetes.io/enforce": "restricted" };
export const OPTED_IN = { "dnsweir-injection": "enabled" };
export const OPTED_OUT = { "dnsweir/inject": "false" };

export const pod = (name: string, spec: object, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name, ...metadata },
  spec,
});

export const hasSidecar = ({ spec }) => spec.initContainers?.[0].name === "dnsweir";

/** The pod as it would be stored, after all of admission. */
export async function admitted(namespace: string, object: object = pod("trial", clientSpec()), ...flags: string[]) {
  const command = ["create", "-n", namespace, "--dry-run=server", "-o", "json", "-f", "-", ...flags];
  return JSON.parse(await kubectlWith(JSON.stringify(object), ...command));
}

/** Installs or upgrades the webhook alone, and returns once it injects the pods of `optedIn`. */
export async function installInjector(home: string, optedIn: string, values: object = {}) {
  await helmInstall(home, RELEASE, { node: { enabled: false }, injector: { enabled: true, ...values } });
  await rolledOut(home, `deployment/${INJECTOR}`);
  await vi.waitFor(async () => expect(hasSidecar(await admitted(optedIn))).toBe(true), { timeout: 30_000 });
}
