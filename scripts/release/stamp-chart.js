// stamp-chart.js CHART VERSION [IMAGE]: gives a copy of the chart a release's version, and its image.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseDocument } from "yaml";

const [chart, version, image] = process.argv.slice(2);

function edit(file, change) {
  const document = parseDocument(readFileSync(join(chart, file), "utf8"));
  change(document);
  writeFileSync(join(chart, file), document.toString({ lineWidth: 0 }));
}

edit("Chart.yaml", (document) => {
  for (const key of ["version", "appVersion"]) document.set(key, version);
});
if (image) {
  edit("values.yaml", (document) => {
    document.get("image").commentBefore = " This release's image.";
    document.setIn(["image", "repository"], image);
    document.setIn(["image", "tag"], version);
  });
}
