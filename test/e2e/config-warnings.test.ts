// Mistakes in the settings that must not pass in silence.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseArguments } from "../../src/base/flags.js";
import { SETTING_FLAGS } from "../../src/config/sources.js";
import { sourceWarnings } from "../../src/config/warnings.js";
import { startUpstream, until } from "../support/dns.js";
import { freePort } from "../support/ports.js";
import { runProgram, scratchDirectory, startProgram } from "../support/proxy.js";

function configOf(text: string) {
  const path = join(scratchDirectory(), "config.yaml");
  writeFileSync(path, text);
  return path;
}

test.each(["", "---\r\n  # listen: 192.168.1.3\r\n"])(
  "the config file %j fails, unless flags stand beside it",
  async (text) => {
    const flags = ["check", "--config", configOf(text)];
    const stderr = expect.stringContaining("config.yaml is empty");
    expect(await runProgram(flags)).toMatchObject({ code: 2, stderr });
    expect(await runProgram([...flags, "--upstream", "127.0.0.1:1"])).toMatchObject({ code: 0, stderr });
  },
);

test("a mistyped variable gets a warning, and kubelet's get none", () => {
  const kubelet = Object.fromEntries(
    ["DNSWEIR", "DNSWEIR_INJECTOR"].flatMap((service) =>
      ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_DNS_TCP", "PORT", "PORT_53_UDP", "PORT_53_UDP_ADDR"].map(
        (name) => [`${service}_${name}`, "udp://10.96.0.7:53"],
      ),
    ),
  );
  const warnings = (env) => sourceWarnings(parseArguments([], SETTING_FLAGS), env);
  expect(warnings({ ...kubelet, DNSWEIR_CLUSTER_DNS: "10.96.0.10", DNSWEIR_CONFIG: configOf("{}") })).toEqual([]);
  expect(warnings({ DNSWEIR_UPSTREAMS: "a", DNSWEIR_PORT: "53" })).toEqual([
    "DNSWEIR_UPSTREAMS is not a setting, and is ignored. Did you mean DNSWEIR_UPSTREAM?",
    expect.stringContaining("DNSWEIR_PORT is not a setting"),
  ]);
});

test("serve warns of a mistyped variable, and of a reload that drops a listener", async () => {
  const [kept, dropped] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const config = configOf(`listen: [${kept}, ${dropped}]`);
  const flags = ["--config", config, "--upstream", (await startUpstream()).address];
  const { logs } = await startProgram(flags, { DNSWEIR_LISTEN: "", DNSWEIR_FIREWAL: "audit" });
  const warnings = () => logs.filter(({ level }) => level === "warn");
  expect(warnings()).toMatchObject([{ msg: expect.stringContaining("Did you mean DNSWEIR_FIREWALL?") }]);
  writeFileSync(config, `listen: [${kept}]`);
  await until(() => logs.some(({ msg }) => msg === "config reloaded"));
  expect(warnings()[1]).toMatchObject({ dropped: [dropped], listen: [kept] });
});
