import { expect, test } from "vitest";
import { clusterDomainOf } from "../../../src/firewall/search-list.js";

test.each([
  ["shop.svc.cluster.local svc.cluster.local cluster.local home.net", "cluster.local"],
  ["svc.svc.k8s.example svc.k8s.example k8s.example", "k8s.example"],
  ["shop.svc.svc.example svc.svc.example svc.example example", "svc.example"],
  ["default.svc.cluster.local svc.cluster.local home.net", undefined],
  ["svc.corp.example corp.example", undefined],
  ["home.net", undefined],
])("the cluster domain of %s", (search, domain) => {
  expect(clusterDomainOf(search.split(" "))).toBe(domain);
});
