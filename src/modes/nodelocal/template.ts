// Fills the variables of node-cache's template, as node-cache does.
import { errorAt } from "./corefile.js";
import { CLUSTER_DNS_VARIABLE } from "./forward.js";

export interface Variables {
  localIps: readonly string[];
  /** Called only if the Corefile needs it. */
  clusterDns(): string;
  clusterDomain: string;
  /** From the kube-dns ConfigMap. */
  upstreams: readonly string[];
  prometheus: string;
}

/** Every line keeps its number, so that errors point into the file that the user edits. */
export function fillTemplate(text: string, file: string, variables: Variables): string {
  const { upstreams } = variables;
  // node-cache asks the ConfigMap's own upstreams over UDP, even where the template forces TCP.
  const forced = /(__PILLAR__UPSTREAM__SERVERS__ \{\s*)force_tcp(?=\s*\})/g;
  const values: Record<string, () => string> = {
    [CLUSTER_DNS_VARIABLE]: () => variables.clusterDns(),
    __PILLAR__UPSTREAM__SERVERS__: () => upstreams.join(" ") || "/etc/resolv.conf",
    __PILLAR__LOCAL__DNS__: () => variables.localIps.join(" "),
    __PILLAR__DNS__SERVER__: () => "",
    __PILLAR__DNS__DOMAIN__: () => variables.clusterDomain,
    __PROMETHEUS__ENDPOINT__: () => variables.prometheus,
  };
  return (upstreams.length > 0 ? text.replaceAll(forced, "$1") : text)
    .split(/\r\n?|\n/)
    .map((content, index) =>
      content.replaceAll(/#.*|__(?:PILLAR|PROMETHEUS)__\w+__/g, (word) => {
        if (word.startsWith("#")) return word;
        if (!(word in values))
          throw errorAt({ file, line: index + 1 }, `${word} is no variable that node-cache fills.`);
        return values[word]();
      }),
    )
    .join("\n");
}
