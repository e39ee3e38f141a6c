import { randomBytes } from "node:crypto";
import { PATIENCE, apply, kubectl } from "./kubectl.js";

const OURS = "dnsweir-test/namespace";

/** Makes `test-PURPOSE-RANDOM`, in which pods can start at once. It is deleted when all tests have run. */
export const createNamespace = (purpose: string, labels: Record<string, string> = {}) =>
  createNamespaceCalled(`test-${purpose}-${randomBytes(3).toString("hex")}`, labels);

/** The same with an exact name, which must be free: the namespace will be deleted. */
export async function createNamespaceCalled(name: string, labels: Record<string, string> = {}) {
  await kubectl("create", "namespace", name);
  await apply(
    name,
    { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { [OURS]: "true", ...labels } } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } },
  );
  await kubectl("wait", "-n", name, "--for=create", PATIENCE, "configmap/kube-root-ca.crt");
  return name;
}

export const deleteNamespaces = () => kubectl("delete", "namespace", "-l", OURS, "--wait=false");
