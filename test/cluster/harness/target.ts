// Which cluster the tests may change. They replace its DNS, so there is no default.
import { execFileSync } from "node:child_process";

const THROWAWAY = /^(test|kind-.+|k3d-.+|minikube)$/;

let chosen: string | undefined;

/** The context that every kubectl and helm command is pinned to. */
export function context(): string {
  if (!process.env.KUBECONFIG) {
    throw new Error(
      "Set KUBECONFIG to a throwaway cluster's file. These tests change its DNS, so there is no default.",
    );
  }
  chosen ??= process.env.DNSWEIR_TEST_CONTEXT || currentIfThrowaway();
  return chosen;
}

function currentIfThrowaway() {
  const current = execFileSync("kubectl", ["config", "current-context"], { encoding: "utf8" }).trim();
  if (THROWAWAY.test(current)) return current;
  throw new Error(
    `The context "${current}" is not named like a test cluster, and these tests change its DNS. ` +
      `If it is one, set DNSWEIR_TEST_CONTEXT=${current}.`,
  );
}
