#!/usr/bin/env bash
set -euo pipefail
umask 022
PROJECT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
source "$PROJECT/scripts/release/binaries.sh"
source "$PROJECT/scripts/release/artefacts.sh"

USAGE="Usage: npm run release -- [FLAGS] DIRECTORY

Builds a release for this machine's architecture: a tarball and a .deb that bring their own Node.js, the npm package,
the Helm chart, an SBOM and SHA256SUMS. It needs \"npm ci\" first, a C compiler, objdump and dpkg-deb, and no network.
With clang, the kernel cache is included. The Node.js that runs it is the one that is shipped.

  --image REPOSITORY   The image that the packaged chart installs, with the release's version as its tag"

say() { printf 'release: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }
misuse() { say "$* See --help."; exit 2; }

image='' directory=''
while (($#)); do
  case $1 in
    --image=*) set -- "${1%%=*}" "${1#*=}" "${@:2}"; continue ;;
    --image) image=${2-}; [[ $image =~ ^([a-z0-9.-]+(:[0-9]+)?/)?[a-z0-9._/-]+$ ]] || misuse '--image takes a lower-case repository with no tag.'; shift ;;
    -h | --help) echo "$USAGE"; exit ;;
    -*) misuse "$1 is not a flag." ;;
    *) [[ -z $directory ]] || misuse 'Name one DIRECTORY.'; directory=$1 ;;
  esac
  shift
done
[[ $directory ]] || misuse 'Name the DIRECTORY to write.'
# npm runs scripts in the project's directory, and names the one that the user was in.
[[ $directory == /* ]] || directory=${INIT_CWD:-$PWD}/$directory
[[ -d $directory || ! -e $directory ]] || misuse "$directory is not a directory."

cd "$PROJECT"
NODE=$(node -p process.execPath)
ARCH=$(node -p process.arch)
VERSION=$(node -p 'require("./package.json").version')
[[ $(uname -s) == Linux && $ARCH =~ ^(x64|arm64)$ ]] || die 'a release is built on Linux, on x64 or arm64.'
for program in objdump dpkg-deb; do
  command -v $program >/dev/null || die "$program is needed. Install it and try again."
done
[[ -d node_modules/rolldown ]] || die 'the build tools are missing. Run "npm ci" first.'
check_portable "$NODE" "Run this with a self-contained Node.js, such as an official build."
NODE_LICENCE=$(node_licence "$NODE")
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

mkdir -p "$directory"
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
OUT=$WORK/out
mkdir "$OUT"

# The checkout's own build may be stale, or in use.
say "building $VERSION for $ARCH"
build_package "$WORK/package"
stage_program "$WORK/package" "$WORK/dnsweir-$VERSION-linux-$ARCH"
archive "$WORK/dnsweir-$VERSION-linux-$ARCH" "$OUT/dnsweir-$VERSION-linux-$ARCH.tar.gz" &
make_deb "$WORK/dnsweir-$VERSION-linux-$ARCH"
wait $!
make_npm_package "$WORK/package"
make_chart "$image"
node scripts/release/components.js sbom >"$OUT/dnsweir-$VERSION-linux-$ARCH.cdx.json"

cd "$OUT"
sha256sum dnsweir* >SHA256SUMS
files=(*)
mv "${files[@]}" "$directory/"
for file in "${files[@]}"; do echo "$directory/$file"; done
