// A config file that is read again and again. YAML cannot be parsed in slices, so for a reload another thread parses a
// large file. That thread's garbage goes with it.
import { join } from "node:path";
import { configError } from "../base/errors.js";
import { readTextFile } from "../base/text-file.js";
import { PACKAGE_ROOT } from "../base/version.js";
import { MAX_CONFIG_BYTES, type YamlKey, parseYamlKeys } from "./yaml.js";

/** A smaller file is parsed in about 10 ms, sooner than a thread starts. */
const LARGE_FILE = 256 << 10;

export type Parsed = { keys: YamlKey[] } | { problem: string };

export class ConfigFile {
  private hadText = false;
  private ahead: { text: string; parsed: Parsed } | undefined;
  private reading: Promise<void> = Promise.resolve();

  constructor(readonly path: string) {}

  /**
   * A file that has become blank is refused: `generate > config.yaml` leaves it so for a moment, and falling back to
   * the defaults would move the listeners and drop the rules.
   */
  read(): YamlKey[] {
    const { path, ahead } = this;
    this.ahead = undefined;
    const text = this.text();
    const hasText = /\S/.test(text);
    if (this.hadText && !hasText)
      throw configError(`${path} is empty. To serve with no settings from it, write {} in it.`);
    this.hadText = hasText;
    if (ahead?.text !== text) return parseYamlKeys(text, path);
    if ("problem" in ahead.parsed) throw configError(ahead.parsed.problem);
    return ahead.parsed.keys;
  }

  /** Never rejects: whatever goes wrong here, `read` does the work itself and reports the cause. */
  readAhead(): Promise<void> {
    return (this.reading = this.reading.then(() => this.parseInThread()).catch(() => {}));
  }

  private async parseInThread(): Promise<void> {
    const text = this.text();
    if (text.length < LARGE_FILE) return;
    const { Worker } = await import("node:worker_threads");
    const workerData = { text, path: this.path };
    const worker = new Worker(join(PACKAGE_ROOT, "dist/config-thread.cjs"), { workerData, execArgv: [] });
    await new Promise((resolve, reject) =>
      worker
        .on("message", (parsed: Parsed) => (this.ahead = { text, parsed }))
        .on("error", reject)
        .on("exit", resolve),
    );
  }

  private text(): string {
    return readTextFile(this.path, "the config file", MAX_CONFIG_BYTES);
  }
}
