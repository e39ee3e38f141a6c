import { existsSync } from "node:fs";
import { join } from "node:path";

/** Public captures and samples, which are kept outside the repository. A test that needs them skips without them. */
export const DATA = process.env.DNSWEIR_TEST_DATA ?? join(import.meta.dirname, "../../../shared/data");
export const HAS_DATA = existsSync(DATA);
export const NO_DATA = "the public test data is absent: set DNSWEIR_TEST_DATA to its directory";
