# Shared by image.sh and stand-in.sh.
PROJECT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

say() { printf 'image: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }

# need PROGRAM: installs the Debian package of that name if the program is missing and we may.
need() {
  has "$1" && return
  { ((EUID == 0)) && has apt-get; } || die "$1 is needed. Install it and try again."
  say "installing $1"
  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1"; } >/dev/null ||
    die "$1 is needed, and apt-get could not install it."
}
