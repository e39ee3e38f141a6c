export * from "./clients.js";
export * from "./cluster.js";
export * from "./kubectl.js";
export * from "./namespaces.js";
export * from "./node.js";
export * from "./world.js";
