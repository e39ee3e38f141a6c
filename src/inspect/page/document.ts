// The page as one document, with its style and script inside, and a policy that lets nothing else run or load.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../base/version.js";
import { STYLE } from "./style.js";

const LOGO = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#0b7a85"/><path d="M5 11h11v12M16 11c5 0 4 8 11 8M5 17h6M5 23h6" fill="none" stroke="#fff" stroke-width="2.6" stroke-linecap="round"/></svg>`;

export function buildPage(): { html: string; policy: string } {
  const script = readFileSync(join(PACKAGE_ROOT, "dist/page.js"), "utf8");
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
<body>
<noscript><p class="alert">This page needs JavaScript. The same data is at api/report.</p></noscript>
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
