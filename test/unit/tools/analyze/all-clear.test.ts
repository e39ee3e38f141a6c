import { describe, expect, test } from "vitest";
import { styleFor } from "../../../../src/base/terminal.js";
import { renderReport } from "../../../../src/tools/analyze/render.js";
import { BYSTANDERS, PREFIX, analyze, coredns, members, pihole } from "./logs.js";

const text = (report) => renderReport(report, styleFor());
const reverse = (block: string) => Array.from({ length: 30 }, (_, i) => `${i + 1}.${block}.in-addr.arpa`);

describe("a wildcard", () => {
  test.each(["cdn.jsdelivr.net", "www.bbc.co.uk", "github.com"])("is seen from %s alone", async (stem) => {
    const name = `${stem}.home.net`;
    const configured = [...pihole([name]), `${PREFIX}config ${name} is 203.0.113.66`];
    for (const lines of [pihole([name], "192.168.1.80"), configured]) {
      const report = await analyze(lines);
      // One name is no proof, so no pattern takes it for dead.
      expect([report.options.deny, report.remaining]).toEqual([undefined, []]);
      expect(report).toMatchObject({
        leaked: 1,
        search: [{ suffix: "home.net", kind: "wildcard" }],
        options: { catchAll: "always" },
      });
    }
  });

  test("is suspected where one public answer is all that there is", async () => {
    const report = await analyze(pihole(["cdn.jsdelivr.net.home.net"], "203.0.113.66"));
    expect(report).toMatchObject({ leaked: 0, suspected: 1, findings: [{ id: "possible-suffix" }] });
    expect(text(report)).toContain("--search home.net");
    expect(text(report)).not.toContain("Nothing leaked");
  });

  test("is not made of a content network, in a log with no addresses", async () => {
    const names = ["a.com", "b.com", "c.org"].flatMap((name) => [name, `${name}.cdn.example.net`]);
    const report = await analyze(names.map((name) => coredns(name, "NOERROR")));
    expect(report).toMatchObject({ leaked: 0, suspected: 3, options: {} });
    expect(report.options.deny).toBeUndefined();
  });

  test("that several names show gets patterns for those that are surely public", async () => {
    const report = await analyze(pihole(["cdn.jsdelivr.net.home.net", "a.com.home.net"], "192.168.1.80"));
    expect(report).toMatchObject({ stoppedByConfig: 2, options: { deny: ["cdn.jsdelivr.net.home.net"] } });
  });

  test("leaves a name that may be the LAN's to the running firewall", async () => {
    const captured = ["github.com", "heise.de", "wiki.app", "grafana.app", "grafana.app.home.net"];
    const report = await analyze(
      pihole(
        captured.map((stem) => `${stem}.home.net`),
        "192.168.1.80",
      ),
    );
    expect(report).toMatchObject({ leaked: 4, stoppedByConfig: 2, correctedByConfig: 2, remaining: [] });
    expect(report.options.deny).toBeUndefined();
  });
});

describe("reverse lookups", () => {
  test.each([
    ["1.244.10", "10.244.0.0/16"],
    ["0.42.10", "10.42.0.0/16"],
    ["7.101.10", "10.96.0.0/12"],
  ])("under %s leak, and cluster-cidr stops them", async (block, cidr) => {
    const report = await analyze(pihole(reverse(block)));
    expect(report).toMatchObject({ leaked: 30, stoppedByConfig: 30, options: { clusterCidr: [cidr] } });
  });

  test.each([
    ["has a client", pihole(["example.com"], undefined, "10.42.0.7")],
    ["has a host's address", pihole(["nas.lan"], "10.42.0.7")],
    ["has a reverse name", [`${PREFIX}/etc/hosts 10.42.0.7 is nas.lan`]],
  ])("in a usual range that %s are the LAN's", async (_, lines) => {
    expect(await analyze([...pihole(reverse("0.42.10")), ...lines])).toMatchObject({ leaked: 0, suspected: 0 });
  });

  test("in another private range are suspected, and count once it is given", async () => {
    const lines = pihole(reverse("3.20.172"));
    const { findings, suspected } = await analyze(lines);
    expect([suspected, findings[0].cause]).toEqual([30, expect.stringContaining("172.20.0.0/16")]);
    expect(await analyze(lines, { clusterCidr: ["172.20.0.0/14"] })).toMatchObject({ leaked: 30, stoppedByConfig: 30 });
  });

  test("that CoreDNS passes on are not stopped by a node", async () => {
    const report = await analyze([coredns("9.1.244.10.in-addr.arpa"), coredns("7.1.244.10.in-addr.arpa", "NOERROR")]);
    expect(report).toMatchObject({ leaked: 1, stoppedByConfig: 0, remaining: [{ name: "9.1.244.10.in-addr.arpa" }] });
  });
});

test("numbered names that never resolve are suspected", async () => {
  const report = await analyze(pihole(["etcd-3", "etcd-4", "etcd-5"], "NXDOMAIN"));
  expect(report).toMatchObject({ suspected: 3, findings: [{ id: "possible-members" }] });
});

test("the all-clear needs a log that was read whole", async () => {
  expect(text(await analyze(pihole(BYSTANDERS)))).toContain("Nothing leaked");
  expect(text(await analyze([...pihole(BYSTANDERS), "query for db-1"]))).not.toContain("Nothing leaked");
});

test("what the config cannot stop is listed, and not counted", async () => {
  const odd = "a*b.example.de";
  const lines = pihole([...members("db", "db-headless", "shop-a"), odd, `${odd}.home.net`], "NXDOMAIN");
  expect(await analyze(lines)).toMatchObject({
    leaked: 19,
    stoppedByConfig: 18,
    remaining: [{ name: `${odd}.home.net`, queries: 1 }],
  });
});

test("a type that the rules exempt is not counted as stopped", async () => {
  const ask = (type: string) => analyze([`${PREFIX}query[${type}] a.com.lan from 192.168.1.12`]);
  expect([(await ask("AAAA")).stoppedByConfig, (await ask("SOA")).stoppedByConfig]).toEqual([1, 0]);
});
