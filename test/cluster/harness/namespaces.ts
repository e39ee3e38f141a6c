import { randomBytes } from "node:crypto";
import { PATIENCE, apply, kubectl } from "./kubectl.js";

const OURS = "dnsweir-test/namespace";

/** Makes `test-PURPOSE-RANDOM`, in which pods can start at once. It is deleted when all tests have run. */
export async function createNamespace(purpose: string, labels: Record<string, string> = {}) {
  const name = `test-${purpose}-${randomBytes(3).toString("hex")}`;
  await apply(
    name,
    { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { [OURS]: "true", ...labels } } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } },
  );
  await kubectl("wait", "-n", name, "--for=create", PATIENCE, "configmap/kube-root-ca.crt");
  return name;
}

export const deleteNamespaces = () => kubectl("delete", "namespace", "-l", OURS, "--wait=false");
