// The page as one document, with its style and script inside, and a policy that lets nothing else run or load.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../base/version.js";
import { STYLE } from "./style.js";

/** Compiled like all the rest, then joined into one script. They import values only from each other, in this order. */
const MODULES = [
  "inspect/report/labels",
  "inspect/explain/wording",
  ...["dom", "chart", "box", "sections", "main"].map((name) => `inspect/page/${name}`),
];

const LOGO = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32" aria-hidden="true"><rect width="32" height="32" rx="8" fill="#0b7a85"/><path d="M5 11h11v12M16 11c5 0 4 8 11 8M5 17h6M5 23h6" fill="none" stroke="#fff" stroke-width="2.6" stroke-linecap="round"/></svg>`;

const BODY = `
<header>
  <h1>${LOGO}dnsweir</h1>
  <p id="node"></p>
  <nav><button id="pause" aria-pressed="false">Pause</button><a href="api/report">JSON</a><a href="metrics">Metrics</a></nav>
</header>
<main>
  <noscript><p class="alert">This page needs JavaScript. The same data is at api/report.</p></noscript>
  <p id="problem" class="alert" role="alert" hidden></p>
  <section id="audit" hidden></section>
  <div id="tiles"></div>
  <section>
    <div class="head">
      <h2>Queries by outcome</h2>
      <div id="ranges" class="choice" role="group" aria-label="Time range"></div>
    </div>
    <div id="chart"></div>
    <ul id="legend"></ul>
  </section>
  <section>
    <div class="head">
      <h2>Top leaks</h2>
      <div id="views" class="choice" role="group" aria-label="List"></div>
    </div>
    <div id="leaks"></div>
  </section>
  <section id="box">
    <div class="head"><h2>Explain a lookup</h2></div>
    <form id="explain">
      <label class="wide">Name<input id="name" required placeholder="db.shop" autocapitalize="none" spellcheck="false"></label>
      <label>Namespace<input id="namespace" placeholder="default" autocapitalize="none" spellcheck="false"></label>
      <label>Client<input id="client" placeholder="any address" spellcheck="false"></label>
      <label class="slim">Type<input id="type" placeholder="A" spellcheck="false"></label>
      <button class="primary">Explain</button>
      <label class="check"><input id="ask-upstream" type="checkbox">Send denied names to the upstream too, for the real result without dnsweir</label>
    </form>
    <div id="explanation" aria-live="polite"></div>
  </section>
  <section>
    <div class="head"><h2>Upstreams</h2></div>
    <div id="upstreams"></div>
  </section>
  <section>
    <div class="head">
      <h2>Recent verdicts</h2>
      <input id="filter" type="search" placeholder="Filter by name, client, rule, action" aria-label="Filter" spellcheck="false">
    </div>
    <div id="recent"></div>
  </section>
</main>`;

export function buildPage(): { html: string; policy: string } {
  const script = MODULES.map((path) => readFileSync(join(PACKAGE_ROOT, "dist/src", `${path}.js`), "utf8"))
    .join("")
    .replace(/^(import .*\n|export \{\};\n|export )/gm, "");
  const source = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  return {
    html: `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>dnsweir</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(LOGO)}">
<style>${STYLE}</style>
</head>
<body>${BODY}
<script type="module">${script}</script>
</body>
</html>`,
    policy: [
      "default-src 'none'",
      `script-src ${source(script)}`,
      `style-src ${source(STYLE)}`,
      "img-src data:",
      "connect-src 'self'",
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
    ].join("; "),
  };
}
