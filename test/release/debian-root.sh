#!/usr/bin/env bash
# Prints the path of an archive of a bare Debian 12 system, with systemd and with no Node.js or compiler.
# It is made once, and kept in the cache.
set -euo pipefail
archive=${XDG_CACHE_HOME:-$HOME/.cache}/dnsweir/bookworm-systemd.tar

mkdir -p "$(dirname "$archive")"
exec 9>"$archive.lock"
flock 9
if [[ ! -f $archive ]]; then
  mmdebstrap --quiet --variant=apt --include=systemd --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr \
    --skip=output/dev --format=tar bookworm "$archive.draft" >&2
  mv "$archive.draft" "$archive"
fi
echo "$archive"
