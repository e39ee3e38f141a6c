// The alert rules and the dashboard, against promtool and a real Prometheus. Needs both on PATH.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { parse, stringify } from "yaml";
import { startUpstream, until } from "../support/dns.js";
import { scratchDirectory, startProgram } from "../support/proxy.js";
import { startWorld, walk } from "../unit/inspect/page/world.js";

const ROOT = join(import.meta.dirname, "../..");
const ALERTS = join(ROOT, "manifests/monitoring/alerts.yaml");
const rules = parse(readFileSync(ALERTS, "utf8")).groups.flatMap((group) => group.rules);
const dashboard = JSON.parse(readFileSync(join(ROOT, "manifests/monitoring/dashboard.json"), "utf8"));

/** A proxy that is well, a sample a minute. */
const WELL = {
  up: "1x30",
  dnsweir_build_info: "1x30",
  dnsweir_ready: "1x30",
  'dnsweir_upstream_up{route="outside",upstream="a"}': "1x30",
  'dnsweir_upstream_up{route="outside",upstream="b"}': "1x30",
  'dnsweir_upstream_failures_total{cause="loop"}': "0x30",
  'dnsweir_upstream_failures_total{cause="timeout"}': "0+1x30",
  'dnsweir_responses_total{rcode="NOERROR"}': "0+6000x30",
  'dnsweir_responses_total{rcode="SERVFAIL"}': "0+60x30",
  'dnsweir_request_duration_seconds_bucket{le="0.256"}': "0+6000x30",
  'dnsweir_request_duration_seconds_bucket{le="1.024"}': "0+6060x30",
  'dnsweir_request_duration_seconds_bucket{le="+Inf"}': "0+6060x30",
  dnsweir_udp_drops_total: "0x30",
  'dnsweir_turned_away_total{reason="rate"}': "0x30",
  'dnsweir_turned_away_total{reason="ignored"}': "0+600x30",
  'dnsweir_audit_changes_total{rule="doubled"}': "0x30",
  'dnsweir_audit_changes_total{rule="deny"}': "0+60x30",
  dnsweir_conflicts_total: "0x30",
  dnsweir_walk_evictions_total: "0x30",
  'dnsweir_reloads_total{result="failed"}': "0x30",
  'dnsweir_reloads_total{result="ok"}': "0+1x30",
  dnsweir_internal_errors_total: "0x30",
  dnsweir_worker_restarts_total: "0x30",
  dnsweir_api_current: "1x30",
  dnsweir_node_synced: "1x30",
};
const FAULTS = {
  DnsweirDown: { up: "1x5 0x24", dnsweir_build_info: "1x5 stale" },
  DnsweirNotReady: { dnsweir_ready: "0x30" },
  DnsweirRouteDown: {
    'dnsweir_upstream_up{route="outside",upstream="a"}': "0x30",
    'dnsweir_upstream_up{route="outside",upstream="b"}': "0x30",
  },
  DnsweirUpstreamDown: { 'dnsweir_upstream_up{route="outside",upstream="a"}': "0x30" },
  DnsweirForwardingLoop: { 'dnsweir_upstream_failures_total{cause="loop"}': "0+12x30" },
  DnsweirFailingLookups: { 'dnsweir_responses_total{rcode="SERVFAIL"}': "0+600x30" },
  DnsweirSlowLookups: { 'dnsweir_request_duration_seconds_bucket{le="0.256"}': "0+3000x30" },
  DnsweirDroppingQueries: { dnsweir_udp_drops_total: "0+600x30" },
  DnsweirAuditFoundChanges: { 'dnsweir_audit_changes_total{rule="doubled"}': "0x10 1x19" },
  DnsweirNameConflict: { dnsweir_conflicts_total: "0x10 1x19" },
  DnsweirWalksEvicted: { dnsweir_walk_evictions_total: "0+100x30" },
  DnsweirReloadFailed: { 'dnsweir_reloads_total{result="failed"}': "0x10 1x19" },
  DnsweirInternalErrors: { dnsweir_worker_restarts_total: "0x24 1x5" },
  DnsweirApiAway: { dnsweir_api_current: "0x30" },
  DnsweirNodeNotSetUp: { dnsweir_node_synced: "0x30" },
};

test("promtool accepts the rules, and each fault fires its own alert and no other", () => {
  expect(Object.keys(FAULTS)).toEqual(rules.map(({ alert }) => alert));
  execFileSync("promtool", ["check", "rules", "--lint-fatal", ALERTS]);
  const scenario = (name, changes, firing) => ({
    name,
    interval: "1m",
    input_series: Object.entries({ ...WELL, ...changes }).map(([series, values]) => ({ series, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: "30m",
        exp_samples: firing.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
      },
    ],
  });
  const tests = [
    scenario("all is well", {}, []),
    ...Object.entries(FAULTS).map(([alert, changes]) => scenario(alert, changes, [alert])),
  ];
  const file = join(scratchDirectory(), "tests.yaml");
  writeFileSync(file, stringify({ rule_files: [ALERTS], tests }));
  expect(execFileSync("promtool", ["test", "rules", file], { encoding: "utf8" })).toContain("SUCCESS");
});

test("a Prometheus that scrapes the proxy has data for every panel and every rule", async () => {
  const directory = scratchDirectory();
  const { flags } = await startWorld({ "etcd-9.home.net": ["A 192.168.1.9"] });
  const failing = await startUpstream(() => ({ rcode: "REFUSED" }));
  const kubeconfig = join(directory, "kubeconfig");
  const api = { name: "c", cluster: { server: `https://${failing.address}` } };
  const context = { name: "c", context: { cluster: "c", user: "c" } };
  const user = { name: "c", user: { token: "test" } };
  writeFileSync(kubeconfig, stringify({ clusters: [api], contexts: [context], users: [user], "current-context": "c" }));
  const proxies = await Promise.all([
    startProgram([...flags, "--zone", `corp.test=${failing.address}`, "--kubeconfig", kubeconfig]),
    startProgram([...flags, "--firewall", "audit"]),
  ]);
  const metrics = (await proxies[0].get("/metrics")).text;
  execFileSync("promtool", ["check", "metrics"], { input: metrics });
  const manual = readFileSync(join(ROOT, "docs/monitoring.md"), "utf8");
  for (const [, name] of metrics.matchAll(/^# TYPE (dnsweir_\w+)/gm)) expect(manual).toContain(`\`${name}\``);

  const prometheus = await startPrometheus(
    directory,
    proxies.map(({ admin }) => admin),
  );
  const query = async (expr) => (await prometheus(`query?query=${encodeURIComponent(expr)}`)).result;
  let asked = 0;
  const traffic = () =>
    Promise.all([
      ...proxies.flatMap(({ address }) => ["example.com", "etcd-9"].map((name) => walk(address, name))),
      proxies[0].ask(`n${asked++}.corp.test`),
    ]);
  const isScraped = async () => {
    await Promise.all([traffic(), sleep(200)]);
    return (await query("count_over_time(dnsweir_ready[1m]) >= 4").catch(() => [])).length === proxies.length;
  };
  await until(isScraped, "four scrapes", 40_000);

  const fill = (expr) => expr.replace(/\$(job|instance)/g, ".*").replace(/\$__(rate_interval|range)/g, "1m");
  for (const { title, expr } of dashboard.panels.flatMap((panel) =>
    (panel.targets ?? []).map((target) => ({ ...panel, ...target })),
  )) {
    const values = (await query(fill(expr))).map(({ value }) => Number(value[1]));
    expect(values.some(Number.isFinite), title).toBe(true);
  }
  for (const { query: definition } of dashboard.templating.list.filter(({ type }) => type === "query")) {
    const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(fill(definition))!;
    expect(await prometheus(`label/${label}/values?match[]=${encodeURIComponent(selector)}`)).not.toEqual([]);
  }

  // A rule on a series that does not exist is valid, and never fires. Only a node has dnsweir_node_synced.
  const selectors = rules.flatMap(({ expr }) => expr.match(/dnsweir_\w+(\{.*?\})?/g));
  for (const selector of selectors.filter((name) => name !== "dnsweir_node_synced")) {
    expect(await query(selector), selector).not.toEqual([]);
  }
  const loaded = (await prometheus("rules")).groups.flatMap((group) => group.rules);
  expect(loaded.map(({ health }) => health)).toEqual(rules.map(() => "ok"));
  const active = loaded.filter(({ state }) => state !== "inactive").map(({ name }) => name);
  expect(active).toEqual(expect.arrayContaining(["DnsweirAuditFoundChanges", "DnsweirApiAway"]));
  expect(active).not.toContain("DnsweirDown");
});

/** Resolves to a function that calls its API. */
async function startPrometheus(directory, targets) {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${(probe.address() as any).port}`;
  await once(probe.close(), "close");
  const config = {
    global: { scrape_interval: "1s", evaluation_interval: "500ms" },
    rule_files: [ALERTS],
    scrape_configs: [{ job_name: "dns", static_configs: [{ targets }] }],
  };
  writeFileSync(join(directory, "prometheus.yaml"), stringify(config));
  const flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const child = spawn("prometheus", flags, { cwd: directory, stdio: "ignore" });
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return async (path) => {
    const { status, data, error }: any = await (await fetch(`http://${address}/api/v1/${path}`)).json();
    if (status !== "success") throw new Error(`${path}: ${error}`);
    return data;
  };
}
