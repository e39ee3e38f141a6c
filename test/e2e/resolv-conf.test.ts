// A nameserver's port is always 53, so lookups through these files are tested in test/netns.
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startUpstream, until } from "../support/dns.js";
import { scratchDirectory, startProgram } from "../support/proxy.js";

test("it waits for a missing file and an empty one, and then follows renames, writes and a ConfigMap's swap", async () => {
  const directory = scratchDirectory();
  const at = (name) => join(directory, name);
  const { get, logs } = await startProgram([`--resolv-conf=${at("resolv.conf")}`]);
  const inUse = (host) => until(() => logs.findLast(({ msg }) => msg === "forwarding").outside?.[0] === `${host}:53`);
  const link = (name, target) => {
    symlinkSync(target, at("new"));
    renameSync(at("new"), at(name));
  };

  expect(await get("/ready")).toMatchObject({ status: 503, text: expect.stringMatching(/resolv.conf.*no such file/) });
  expect(logs).toContainEqual(
    expect.objectContaining({ level: "warn", reason: expect.stringMatching(/no such file/) }),
  );
  writeFileSync(at("resolv.conf"), "");
  await until(async () => (await get("/ready")).text.includes("no usable nameserver"));
  expect((await get("/health")).status).toBe(200);

  writeFileSync(at("resolv.conf"), "nameserver 127.0.9.1\n");
  await inUse("127.0.9.1");
  expect((await get("/ready")).status).toBe(200);

  for (const version of [2, 3]) {
    mkdirSync(at(`..v${version}`));
    writeFileSync(at(`..v${version}/resolv.conf`), `nameserver 127.0.9.${version}\n`);
    link("..data", `..v${version}`);
    if (version === 2) link("resolv.conf", "..data/resolv.conf");
    await inUse(`127.0.9.${version}`);
  }
});

test("a changed hosts file is taken up, and a broken one leaves the hosts from before", async () => {
  const hosts = join(scratchDirectory(), "hosts");
  writeFileSync(hosts, "192.0.2.1 nas.test\n");
  const { ask, logs } = await startProgram([`--hosts=${hosts}`, `--upstream=${(await startUpstream()).address}`]);
  writeFileSync(hosts, "192.0.2.2 nas.test\n");
  await until(async () => (await ask("nas.test")).data[0] === "192.0.2.2");
  writeFileSync(hosts, "nas.test 192.0.2.3\n");
  await until(() => logs.some(({ reason }) => reason?.includes("line 1")));
  expect((await ask("nas.test")).data).toEqual(["192.0.2.2"]);
});
