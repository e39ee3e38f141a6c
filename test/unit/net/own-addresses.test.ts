import { expect, test, vi } from "vitest";
import { withZoneName } from "../../../src/net/own-addresses.js";

vi.mock("node:os", () => ({ networkInterfaces: () => ({ lo: [{ scopeid: 0 }], eth0: [{}, { scopeid: 3 }] }) }));

test("a zone's index becomes its interface's name, and any other host stays as it is", () => {
  expect(withZoneName("fe80::53%3")).toBe("fe80::53%eth0");
  for (const host of ["fe80::53%eth1", "fe80::53%9", "fd00::53", "10.0.0.1"]) expect(withZoneName(host)).toBe(host);
});
