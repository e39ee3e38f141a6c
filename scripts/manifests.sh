#!/usr/bin/env bash
# manifests.sh [DIRECTORY]: renders the chart as plain YAML. Without a directory, it brings the chart's list of
# settings up to date, and renders into manifests/.
set -euo pipefail
manifests=$(cd "$(dirname "${BASH_SOURCE[0]}")/../manifests" && pwd)
directory=${1:-$manifests}

command -v helm >/dev/null || {
  echo 'manifests: helm is needed. Install it and try again.' >&2
  exit 1
}

# render FILE NAMESPACE VALUES. Helm's own labels go, and so do the blank lines that its versions differ in.
render() {
  local yaml
  yaml=$(helm template dnsweir "$manifests/chart" --namespace "$2" --kube-version 1.34.0 --set "$3")
  {
    echo "# Rendered from the chart by \`npm run manifests\`, with $3. Do not edit."
    grep -vE '^(# Source: .*| *(helm.sh/chart|app.kubernetes.io/managed-by): .*| *)$' <<<"$yaml"
  } >"$directory/$1"
}

if (($# == 0)); then
  schema=$(cd "$manifests/.." && npx tsx scripts/chart-schema.ts | npx oxfmt --stdin-filepath=schema.json)
  echo "$schema" >"$manifests/chart/values.schema.json"
fi
render node.yaml kube-system node.preset=iptables
render node-ipvs.yaml kube-system node.preset=ipvs
render node-cilium.yaml kube-system node.preset=cilium
