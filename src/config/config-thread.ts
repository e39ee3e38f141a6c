// The thread that parses one large config file for `ConfigFile`.
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../base/errors.js";
import type { Parsed } from "./config-file.js";
import { parseYamlKeys } from "./yaml.js";

function parse({ text, path }: { text: string; path: string }): Parsed {
  try {
    return { keys: parseYamlKeys(text, path) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

parentPort?.postMessage(parse(workerData));
