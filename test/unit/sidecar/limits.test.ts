import { expect, onTestFinished, test, vi } from "vitest";
import { injectPod } from "../../../sidecar/pod/inject.js";
import { limitsReader } from "../../../sidecar/webhook/namespace-limits.js";
import { createKubeClient } from "../../../src/kube/client.js";
import { FakeApi } from "../kube/fake-api.js";
import { LIMIT_CASES } from "./limit-cases.js";
import { podOf, templateOf } from "./support.js";

const metadata = { name: "limits" };

test.each(LIMIT_CASES)("the sidecar under %s", (_, { limitRange, quota }, own, want, annotations) => {
  const limits = {
    limitRanges: limitRange ? [{ metadata, spec: { limits: limitRange } }] : [],
    quotas: quota ? [{ metadata, spec: quota }] : [],
  };
  const pod = podOf(own, { annotations });
  const { outcome, spec, warnings } = injectPod(pod, templateOf(), { namespace: "shop", optedIn: true, limits });
  expect(outcome === "injected" ? spec.initContainers[0].resources : [outcome, spec, warnings]).toEqual(
    typeof want === "string" ? ["no-room", pod.spec, [expect.stringContaining(want)]] : want,
  );
});

test("reviews at one time share a reading, and a failure is logged once and counts as no limits", async () => {
  const api = await new FakeApi().start();
  const client = createKubeClient({ kubeconfig: api.kubeconfig() });
  onTestFinished(() => (client.close(), api.dispose()));
  const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const read = limitsReader(client, log);
  api.intercept = (_, response, url) => response.end(JSON.stringify({ items: [url.pathname] }));
  const [first] = await Promise.all([read("shop"), read("shop"), read("../secrets")]);
  expect(first).toEqual({
    limitRanges: ["/api/v1/namespaces/shop/limitranges"],
    quotas: ["/api/v1/namespaces/shop/resourcequotas"],
  });
  expect(api.requests).toHaveLength(2);
  api.intercept = (_, response) => response.writeHead(403).end();
  for (let i = 0; i < 2; i++) expect(await read("shop")).toEqual({ limitRanges: [], quotas: [] });
  expect(log.warn).toHaveBeenCalledOnce();
});

const regexes = (length) => Array.from({ length }, (_, i) => `/^a${i}$/`).join();

test.each([
  [
    ["--deny=*,!*.corp", "--allow=/^a{1,2}$/"],
    { "dnsweir/deny": "!/b{1,}/, c" },
    ["--allow=/^a{1,2}$/", "--deny=*", "--deny=!*.corp", "--deny=!/b{1,}/", "--deny=c"],
    0,
  ],
  [[], { "dnsweir/allow": "!a /(a)\\1/ b" }, ["--allow=b"], 2],
  [[], { "dnsweir/deny": regexes(17) }, [], 1],
  [
    [`--deny=${regexes(256)}`],
    { "dnsweir/deny": "/b/" },
    regexes(256)
      .split(",")
      .map((regex) => `--deny=${regex}`),
    1,
  ],
])("a sidecar gets only patterns that it can start with (%#)", (flags, annotations, want, complaints) => {
  const { spec, warnings } = injectPod(podOf({}, { annotations }), templateOf(...flags), {
    namespace: "shop",
    optedIn: true,
  });
  const { args } = spec.initContainers[0] as any;
  expect([args.filter((arg) => /^--(allow|deny)/.test(arg)), warnings.length]).toEqual([want, complaints]);
});
