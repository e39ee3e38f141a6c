# follow-resolv-conf.sh POD_FILE COPY CANDIDATE...: keeps COPY equal to the node's resolv.conf.
# kubelet writes POD_FILE once, from one of the candidates. NAMESERVERS and SEARCHES are the pod's dnsConfig.
pod=$1 copy=$2
shift 2
trap exit TERM

# Prints what kubelet would make of the file, or fails if that has no nameserver.
settings() {
  awk -v nameservers="$NAMESERVERS" -v searches="$SEARCHES" '
    function distinct(text, most,  words, seen, count, i, list) {
      count = split(text, words)
      for (i = 1; i <= count && most; i++) {
        sub(/\.$/, "", words[i])
        if (words[i] != "" && !seen[words[i]]++) { list = list " " words[i]; most-- }
      }
      return list
    }
    { sub(/\r$/, "") }
    $1 == "nameserver" { own = own " " $2 }
    $1 == "search" { $1 = ""; search = $0 }
    END {
      if (own == "") exit 1
      count = split(distinct(own " " nameservers, 3), list)
      for (i = 1; i <= count; i++) print "nameserver " list[i]
      print "search" distinct(search " " searches, 32)
    }' "$1" 2>/dev/null
}

# The source is the candidate that agrees with the pod's file, or else one that has changed since that was written.
find_source() {
  for file; do now=$(settings "$file") && [ "$now" = "$(settings "$pod")" ] && return; done
  for file; do [ "$file" -nt "$pod" ] && return; done
  return 1
}

if [ $# = 1 ]; then
  file=$1
elif ! find_source "$@"; then
  echo "None of $* is kubelet's resolvConf, so its changes will not be seen. Name it in node.resolvConf."
  file=$pod
fi
echo "Following $file."
[ -r "$file" ] || echo "It cannot be read yet. If it is a link, name its target in node.resolvConf."
while :; do
  if now=$(settings "$file") && [ "$now" != "$written" ]; then
    echo "$now" >"$copy.new" && mv "$copy.new" "$copy" && written=$now && echo $now
  fi
  sleep 1 &
  wait $!
done
