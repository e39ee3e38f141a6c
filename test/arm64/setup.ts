// The tests would pass on this machine's Node.js or on node:dgram too, and prove nothing.
import { addonFailure, loadAddon } from "../../src/net/addon.js";

if (process.arch !== "arm64") throw new Error(`The tests are running on ${process.arch}.`);
if (!loadAddon()) throw new Error(`The addon did not load: ${addonFailure()}`);
