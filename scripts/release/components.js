// What a release contains of other projects, from package-lock.json.
//   components.js installed   the directories of the packages that it ships whole
//   components.js embedded    those of the build tools whose code or data ends up in dist/
//   components.js sbom        all of them and Node.js, as CycloneDX
// `npm sbom` would miss the last two kinds, and would record the registry that this machine uses.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));
const { packages } = readJson("package-lock.json");
const project = readJson("package.json");

const installed = Object.keys(packages).filter((path) => {
  const { dev, devOptional, optional } = packages[path];
  return path && !dev && !devOptional && !optional;
});
const embedded = ["preact", "tlds", "tldts-icann"].map((name) => `node_modules/${name}`);

for (const path of [...installed, ...embedded]) {
  if (existsSync(path) && readJson(`${path}/package.json`).version === packages[path].version) continue;
  console.error(`release: ${path} is not the version in package-lock.json. Run "npm ci" first.`);
  process.exit(1);
}

function component(type, name, version, purl = `pkg:npm/${name.replace("@", "%40")}@${version}`) {
  return { type, "bom-ref": purl, name, version, purl };
}

function library(path) {
  const { version, license, integrity } = packages[path];
  const content = Buffer.from(integrity.replace("sha512-", ""), "base64").toString("hex");
  return {
    ...component("library", path.split("node_modules/").at(-1), version),
    licenses: license && [{ expression: license }],
    hashes: [{ alg: "SHA-512", content }],
  };
}

function sbom() {
  const version = process.versions.node;
  const node = {
    ...component("platform", "node", version, `pkg:generic/node@${version}`),
    cpe: `cpe:2.3:a:nodejs:node.js:${version}:*:*:*:*:*:*:*`,
    licenses: [{ expression: "MIT" }],
    hashes: [{ alg: "SHA-256", content: createHash("sha256").update(readFileSync(process.execPath)).digest("hex") }],
  };
  // One version of a package may be installed in several places.
  const byRef = new Map([node, ...[...installed, ...embedded].map(library)].map((each) => [each.purl, each]));
  const self = component("application", project.name, project.version);
  const timestamp = new Date(process.env.SOURCE_DATE_EPOCH * 1000).toISOString();
  const content = { metadata: { timestamp, component: self }, components: [...byRef.values()] };
  // A UUID of the content, so that two builds of one commit agree.
  const hash = createHash("sha256").update(JSON.stringify(content)).digest("hex");
  const serialNumber = hash.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "urn:uuid:$1-$2-8$3-8$4-$5");
  const dependencies = [{ ref: self.purl, dependsOn: [...byRef.keys()] }];
  return { bomFormat: "CycloneDX", specVersion: "1.5", serialNumber, version: 1, ...content, dependencies };
}

const wanted = process.argv[2];
console.log(wanted === "sbom" ? JSON.stringify(sbom(), undefined, 2) : { installed, embedded }[wanted].join("\n"));
