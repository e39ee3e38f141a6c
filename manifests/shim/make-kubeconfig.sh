#!/bin/sh
# Prints a kubeconfig for the account in rbac.yaml, on kubectl's current cluster.
# Usage: make-kubeconfig.sh [SERVER_URL]    (give the URL if the shim reaches the API at another address than you do)
set -eu

secret() { kubectl --namespace kube-system get secret dnsweir-shim --output "jsonpath={.data.$1}"; }

server=${1:-$(kubectl config view --minify --output 'jsonpath={.clusters[0].cluster.server}')}
kubectl --namespace kube-system wait secret/dnsweir-shim --for 'jsonpath={.data.token}' --timeout 30s >&2
authority=$(secret 'ca\.crt')
token=$(secret token | base64 -d)

cat <<END
apiVersion: v1
kind: Config
current-context: dnsweir
clusters:
  - name: dnsweir
    cluster:
      server: $server
      certificate-authority-data: $authority
contexts:
  - name: dnsweir
    context: { cluster: dnsweir, user: dnsweir }
users:
  - name: dnsweir
    user:
      token: $token
END
