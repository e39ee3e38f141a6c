#!/usr/bin/env bash
# run.sh [VITEST_ARGUMENTS]: cross-compiles the addon, and runs it and the wire tests on arm64 under qemu-user.
# Needs a built dist/ and Debian's qemu-user, gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and mmdebstrap.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/dnsweir/arm64

# Debian 12 has only Node.js 18. Debian 13's is unpacked, and nothing of it is run to install it.
if [[ ! -d $cache/root ]]; then
  rm -rf "$cache"
  mkdir -p "$cache"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include=nodejs trixie "$cache/draft"
  [[ -e $cache/draft/lib ]] || ln -s usr/lib "$cache/draft/lib"
  mv "$cache/draft" "$cache/root"
fi
install /dev/stdin "$cache/node" <<'END'
#!/bin/sh
exec qemu-aarch64 -L "${0%/*}/root" "${0%/*}/root/usr/bin/node" "$@"
END

export DNSWEIR_ADDON=$cache/sockets.node ARM64_NODE=$cache/node
CC=aarch64-linux-gnu-gcc node native/build.js --required
"$ARM64_NODE" -p '`Node.js ${process.versions.node} on ${process.arch}`'
npx vitest run --config test/arm64/vitest.config.ts "$@"
