// Ties the node's network to a serving command's life, for `node` and `node-cache`.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type Service, runService } from "../service.js";
import { resolveConfig } from "../../config/config.js";
import type { Options } from "../../config/options.js";
import { configError, messageOf } from "../../base/errors.js";
import { type Endpoint, endpointText } from "../../net/address.js";
import { type MetricFamily, byLabel, counter, gauge } from "../../resolver/metrics/families.js";
import { type NetworkSettings, NodeNetwork, type SetupError } from "./network.js";

export type SetupErrors = Record<SetupError, number>;

export function noSetupErrors(): SetupErrors {
  return { iptables: 0, iptables_lock: 0, interface_add: 0, interface_check: 0, configmap: 0 };
}

export interface NodeService extends Service {
  network: NetworkSettings;
  readyFile?: string;
  errors: SetupErrors;
}

/** A restarted container finds the file of the one before it. Writing it once shows early that it can be written. */
function resetReadyFile(path: string): void {
  try {
    rmSync(path, { force: true });
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.new`, "");
    rmSync(`${path}.new`);
  } catch (error) {
    throw configError(`Cannot write the ready file ${path}: ${messageOf(error)}. Name one in a writable folder.`);
  }
}

/** Capturing an address and then asking it would fail every cluster name on the node. */
function refuseOwnClusterDns(options: Options, endpoints: readonly Endpoint[]): void {
  const own = new Set(endpoints.map(endpointText));
  const looping = resolveConfig(options).clusterDns.find((server) => own.has(endpointText(server)));
  if (!looping) return;
  throw configError(
    `Cluster DNS is ${endpointText(looping)}, where dnsweir itself is to listen. Give the address of a second Service ` +
      "in front of CoreDNS, such as kube-dns-upstream.",
  );
}

export function runOnNode(service: NodeService): Promise<number> {
  const { readyFile, errors } = service;
  let network: NodeNetwork | undefined;
  let listen: string | undefined;
  let synced = false;
  let announced = false;
  if (readyFile !== undefined) resetReadyFile(readyFile);

  const load = (): Options => {
    const options = service.load();
    refuseOwnClusterDns(options, service.network.endpoints);
    listen ??= String(options.listen);
    if (listen !== String(options.listen)) {
      throw configError("The addresses to listen on have changed. On a node that takes a restart, or a rollout.");
    }
    return options;
  };
  const metrics = (): MetricFamily[] => [
    gauge(
      "dnsweir_node_synced",
      "Whether the last check found or put the addresses and rules in place.",
      Number(synced),
    ),
    counter("dnsweir_node_errors_total", "Failures to set up or repair the node.", byLabel("kind", errors)),
  ];

  return runService({
    ...service,
    load,
    async beforeListen(log) {
      await service.beforeListen?.(log);
      network = new NodeNetwork(service.network, log, {
        synced() {
          synced = true;
          if (readyFile === undefined || announced) return;
          try {
            writeFileSync(readyFile, "");
            announced = true;
          } catch (error) {
            log.error({ error: messageOf(error) }, "cannot write the ready file");
          }
        },
        failed(kind) {
          synced = false;
          errors[kind]++;
        },
      });
      await network.prepare();
    },
    async afterListen(proxy, log) {
      proxy.addMetrics(metrics);
      await network?.capture();
      await service.afterListen?.(proxy, log);
    },
    async beforeClose() {
      await network?.release();
      await service.beforeClose?.();
    },
    async afterClose() {
      await service.afterClose?.();
      if (readyFile !== undefined) rmSync(readyFile, { force: true });
      await network?.leave();
    },
  });
}
