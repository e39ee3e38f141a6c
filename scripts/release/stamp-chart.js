// stamp-chart.js CHART VERSION [IMAGE]: gives a copy of the chart a release's version, and its image.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseDocument } from "yaml";

const [chart, version, image] = process.argv.slice(2);

function edit(file, values) {
  const document = parseDocument(readFileSync(join(chart, file), "utf8"));
  for (const [path, value] of Object.entries(values)) document.setIn(path.split("."), value);
  writeFileSync(join(chart, file), document.toString({ lineWidth: 0 }));
}

edit("Chart.yaml", { version, appVersion: version });
if (image) edit("values.yaml", { "image.repository": image, "image.tag": version });
