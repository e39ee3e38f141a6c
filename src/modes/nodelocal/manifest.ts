// Finds the Corefile in what `kubectl get configmap -o yaml` prints, or in a whole manifest.
import { parseAllDocuments } from "yaml";
import { errorAt } from "./corefile.js";

interface Resource {
  items?: (Resource | null)[];
  data?: Record<string, unknown>;
}

/** The text itself, unless it is YAML or JSON with Kubernetes objects. Line numbers then count within the Corefile. */
export function corefileIn(text: string, file: string): { text: string; file: string } {
  if (!/^[\s{]*"?(apiVersion|kind)"?\s*:/m.test(text)) return { text, file };
  const documents = parseAllDocuments(text.replaceAll(/\r\n?/g, "\n"), { prettyErrors: false });
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) throw errorAt({ file }, `it is not valid YAML (${error.message}).`);
  const found = documents
    .map((document) => document.toJS() as Resource | null)
    .flatMap((resource) => resource?.items ?? resource)
    .map((resource) => resource?.data?.Corefile ?? resource?.data?.["Corefile.base"])
    .filter((value) => typeof value === "string");
  if (found.length !== 1) {
    throw errorAt({ file }, `it holds ${found.length} ConfigMaps with a Corefile. Give the node cache's alone.`);
  }
  return { text: found[0], file: `the Corefile in ${file}` };
}
