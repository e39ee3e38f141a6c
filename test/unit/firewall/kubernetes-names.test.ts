import { expect, test } from "vitest";
import { nameGroup } from "../../../src/firewall/kubernetes-names.js";

test.each([
  ["arelon-etcd-7", "arelon-etcd-*"],
  ["arelon-etcd-17.arelon-etcd-headless.home.net", "arelon-etcd-*.arelon-etcd-headless.home.net"],
  ["db-1-2.shop-3", "db-1-*.shop-3"],
  ["_peer._tcp.db-0.db", "_peer._tcp.db-*.db"],
  ["s3.eu-west-1.amazonaws.com", "s3.eu-west-1.amazonaws.com"],
  ["pve0.home.net", "pve0.home.net"],
  ["a-1\\.b", "a-1\\.b"],
  ["-1.x", "-1.x"],
])("%s is grouped as %s", (name, group) => {
  expect(nameGroup(name)).toBe(group);
});
