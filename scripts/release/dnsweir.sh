#!/bin/sh
# Runs dnsweir on the Node.js that came with it. A symbolic link to this file works too.
self=$(command -p readlink -f "$0")
program=${self%/bin/*}/lib/dnsweir
exec "$program/node" "$program/dist/dnsweir.cjs" "$@"
