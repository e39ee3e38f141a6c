// A Corefile, from its syntax to the settings that it is turned into.
import assert from "node:assert/strict";
import { resolveConfig } from "../../../src/config/config.js";
import { translate } from "../../../src/modes/nodelocal/translate.js";
import { parsedOrRefused, withCrlf } from "../files.js";

const CLUSTER = `cluster.local:53 in-addr.arpa:53 ip6.arpa:53 {
  errors
  cache { success 9984 30
    denial 9984 5 }
  reload
  loop
  bind 169.254.20.10 10.96.0.10
  forward . 10.96.0.11 { force_tcp }
  prometheus :9253
  health 169.254.20.10:8080
}
`;

export const seeds = [
  `${CLUSTER}.:53 {\n  cache 30\n  bind 169.254.20.10 10.96.0.10\n  forward . /etc/resolv.conf\n}\n`,
  ". {\n forward . tls://192.0.2.1 {\n tls_servername dns.test\n policy sequential\n max_concurrent 100\n }\n log\n ready\n}",
  ". {\n hosts {\n 192.0.2.9 nas.test\n ttl 5\n fallthrough\n }\n forward . 192.0.2.1:5353\n loadbalance\n}\n",
  '. {\n rewrite name a.test b.test\n rewrite name regex (.*)\\.old {1}.new answer auto\n forward . "{$UP}"\n}\n',
  ". {\n template IN AAAA . {\n rcode NOERROR\n }\n forward . 192.0.2.1\n cache {\n prefetch 2\n serve_stale 1h\n }\n}",
  "(s) {\n cache 10\n}\ncorp.test,\n10.0.0.0/8 {\n forward . 192.0.2.2\n}\n. {\n forward . 192.0.2.1 {\n except a.test\n }\n}",
];
export const words = [
  ..."forward cache hosts rewrite template health bind lameduck suffix exact except disable"
    .split(" ")
    .map((w) => `\n${w} `),
  ...'"|#|;|,|:0|:65536|dns://|[::1]|-1|0|99999999999|1h|\\|=| {\n|\n}\n'.split("|"),
];

function read(text: string) {
  const context = { env: { UP: "192.0.2.3" }, files: new Set<string>(), defaultPort: 53, ipv6: false, onNode: true };
  const parse = () => translate(text, "/none/Corefile", { ...context, importsFrom: "/none", stubs: [] }).options;
  return parsedOrRefused(parse, /Corefile|^Cannot read /);
}

export function check(input: Buffer) {
  const text = input.toString();
  // No input may name a file outside the directory above, which does not exist.
  if (/(import|hosts|tls)[^\r\n]*\//.test(text.replaceAll("tls://", ""))) return;
  const options = read(text);
  assert.deepEqual(read(withCrlf(text)), options);
  // Some values may be refused only as settings, by key and without a line.
  if (options) parsedOrRefused(() => resolveConfig(options), /^[a-z-]+[: ]/);
}
