# What a release's binaries may ask of the system. docs/install.md states the same.
GLIBC=2.34
# The libstdc++ of GCC 11, which came out with that glibc.
GCC=11
GLIBCXX=3.4.29

libraries_of() { objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }'; }

# Prints the Debian package of a library, and fails for one that a release must not depend on.
package_of() {
  case $1 in
    ld-linux*.so.* | lib[cm].so.6 | libdl.so.2 | libpthread.so.0 | librt.so.1) echo "libc6 (>= $GLIBC)" ;;
    libstdc++.so.6) echo "libstdc++6 (>= $GCC)" ;;
    libgcc_s.so.1) echo libgcc-s1 ;;
    *) return 1 ;;
  esac
}

# check_portable BINARY CURE
check_portable() {
  local library limit newest
  for library in $(libraries_of "$1"); do
    package_of "$library" >/dev/null || die "$1 needs $library, which a bare system lacks. $2"
  done
  for limit in "GLIBC_$GLIBC" "GLIBCXX_$GLIBCXX"; do
    newest=$({ echo "$limit"; objdump -p "$1" | grep -oE "${limit%_*}_[0-9.]+" || true; } | sort -V | tail -n 1)
    [[ $newest == "$limit" ]] || die "$1 needs $newest, and a release promises to run with $limit. $2"
  done
}

# Prints the path of the licence that came with a Node.js binary.
node_licence() {
  local prefix=${1%/bin/*} file
  for file in "$prefix/LICENSE" "$prefix/share/doc/nodejs/LICENSE"; do
    if [[ -f $file ]]; then echo "$file" && return; fi
  done
  die "Node.js cannot be shipped without its licence, and there is no $prefix/LICENSE."
}
