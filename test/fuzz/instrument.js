// A module hook that puts counters on every statement and branch under src/.
import { createInstrumenter } from "istanbul-lib-instrument";

const SOURCE = new URL("../../src/", import.meta.url).href;
const instrumenter = createInstrumenter({ esModules: true });

export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.startsWith(SOURCE)) return loaded;
  return { ...loaded, source: instrumenter.instrumentSync(String(loaded.source), url) };
}
