import { TEMPLATE_FLAGS, readTemplate } from "../../../sidecar/pod/template.js";
import { parseArguments } from "../../../src/base/flags.js";

export const templateOf = (...argv) => readTemplate(parseArguments(argv, TEMPLATE_FLAGS));

export const podOf = (spec = {}, metadata = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { generateName: "app-", ...metadata },
  spec: { containers: [{ name: "app", image: "app" }], ...spec },
});

export const reviewOf = (object, request = {}) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: { uid: "u-1", kind: { kind: "Pod" }, operation: "CREATE", namespace: "shop", object, ...request },
});

/** RFC 6902, as strict as an API server about paths that do not exist. */
export function patched(document, operations) {
  const result = JSON.parse(JSON.stringify(document));
  for (const { op, path, value } of operations) {
    const keys = path.split("/").slice(1);
    const last = keys.pop();
    const parent = keys.reduce((at, key) => at[key], result);
    if (op === "add" ? Array.isArray(parent) && Number(last) > parent.length : !(last in parent)) {
      throw new Error(`cannot ${op} ${path}`);
    }
    if (Array.isArray(parent)) parent.splice(Number(last), op === "add" ? 0 : 1, ...(op === "remove" ? [] : [value]));
    else parent[last] = value;
  }
  return result;
}
