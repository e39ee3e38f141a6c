// Whether a real API server admits what the injector makes of a pod under limits. Every pod is a dry run.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { injectPod } from "../../sidecar/pod/inject.js";
import { limitsReader } from "../../sidecar/webhook/namespace-limits.js";
import { SILENT } from "../../src/base/logger.js";
import { createKubeClient } from "../../src/kube/client.js";
import { LIMIT_CASES } from "../unit/sidecar/limit-cases.js";
import { podOf, templateOf } from "../unit/sidecar/support.js";
import { context } from "./harness/target.js";

const directory = mkdtempSync(join(tmpdir(), "dnsweir-limits-"));
const namespaces = [];
let api;

beforeAll(() => {
  const kubeconfig = join(directory, "admin");
  writeFileSync(
    kubeconfig,
    execFileSync("kubectl", ["config", "view", "--flatten", "--minify", "--context", context()]),
  );
  api = createKubeClient({ kubeconfig });
});

afterAll(async () => {
  await Promise.all(namespaces.map((name) => api.request("DELETE", `/api/v1/namespaces/${name}`)));
  api.close();
  rmSync(directory, { recursive: true });
});

test.concurrent.each(LIMIT_CASES)(
  "a pod under %s stays valid",
  async (_, { limitRange, quota }, own, want, annotations) => {
    const created = await api.request("POST", "/api/v1/namespaces", { metadata: { generateName: "limits-" } });
    const namespace = created.metadata.name;
    namespaces.push(namespace);
    const post = (kind, object) => api.request("POST", `/api/v1/namespaces/${namespace}/${kind}`, object);
    const metadata = { name: "limits" };
    if (limitRange) await post("limitranges", { metadata, spec: { limits: limitRange } });
    if (quota) await post("resourcequotas", { metadata, spec: quota });
    // A namespace is ready once it has its service account, and a quota once its use has been counted.
    const plain = await vi.waitFor(
      async () => {
        if (quota)
          expect(
            (await api.request("GET", `/api/v1/namespaces/${namespace}/resourcequotas/limits`)).status.used,
          ).toBeDefined();
        return post("pods?dryRun=All", podOf(own, { annotations }));
      },
      { timeout: 30_000, interval: 200 },
    );

    const admit = (limits?) => {
      const { spec, outcome } = injectPod(plain, templateOf(), { namespace, optedIn: true, limits });
      return post("pods?dryRun=All", podOf(spec)).then(({ status }) => [outcome, status.qosClass], String);
    };
    const qosClass = plain.status.qosClass === "Guaranteed" ? "Guaranteed" : expect.any(String);
    const isLeft = typeof want === "string";
    expect(await admit(await limitsReader(api, SILENT)(namespace))).toEqual([
      isLeft ? "no-room" : "injected",
      qosClass,
    ]);
    if (isLeft) await vi.waitFor(async () => expect(await admit()).toMatch(/answered 4(03|22)/), { timeout: 30_000 });
  },
);
