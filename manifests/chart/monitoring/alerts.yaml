# Prometheus alert rules. They rely on no job name. See docs/monitoring.md.
groups:
  - name: dnsweir
    rules:
      - alert: DnsweirDown
        expr: up == 0 and on (job, instance) max_over_time(dnsweir_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} cannot be scraped."
          description: Its clients may have no DNS. Look at its log.

      - alert: DnsweirNotReady
        expr: dnsweir_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} is not ready."
          description: /ready says why. Most often its resolv.conf has no usable nameserver.

      - alert: DnsweirRouteDown
        expr: max without (upstream) (dnsweir_upstream_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} has no working server for the route {{ $labels.route }}."
          description: Names on that route get stale answers or SERVFAIL. dnsweir_upstream_failures_total has the cause.

      - alert: DnsweirUpstreamDown
        expr: dnsweir_upstream_up == 0 and ignoring (upstream) max without (upstream) (dnsweir_upstream_up) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} has marked {{ $labels.upstream }} down."
          description: Another server has taken its queries. dnsweir_upstream_failures_total has the cause.

      - alert: DnsweirForwardingLoop
        expr: increase(dnsweir_upstream_failures_total{cause="loop"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upstream }} leads back to dnsweir on {{ $labels.instance }}."
          description: Point one of the two at a real resolver.

      # The second half keeps a quiet instance with one broken name from firing it.
      - alert: DnsweirFailingLookups
        expr: |
          sum without (rcode) (rate(dnsweir_responses_total{rcode="SERVFAIL"}[5m]))
            / sum without (rcode) (rate(dnsweir_responses_total[5m])) > 0.05
          and sum without (rcode) (rate(dnsweir_responses_total{rcode="SERVFAIL"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} answers {{ $value | humanizePercentage }} of queries with SERVFAIL."
          description: dnsweir report --filter SERVFAIL shows the names.

      - alert: DnsweirSlowLookups
        expr: histogram_quantile(0.9, rate(dnsweir_request_duration_seconds_bucket[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One lookup in ten takes over 500 ms on {{ $labels.instance }}."
          description: dnsweir_upstream_duration_seconds shows which server is slow.

      - alert: DnsweirDroppingQueries
        expr: |
          rate(dnsweir_udp_drops_total[5m])
            + sum without (reason) (rate(dnsweir_turned_away_total{reason=~"rate|budget"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} drops or turns away queries."
          description: A client floods it, or it is short of CPU. See dnsweir_turned_away_total and dnsweir_udp_drops_total.

      - alert: DnsweirAuditFoundChanges
        expr: sum without (rule) (increase(dnsweir_audit_changes_total{rule!="deny"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "Enforcing on {{ $labels.instance }} would deny names that have real answers."
          description: dnsweir report lists them, with an allow list to paste.

      - alert: DnsweirNameConflict
        expr: increase(dnsweir_conflicts_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An outside name in use on {{ $labels.instance }} now reads as a cluster name."
          description: It resolves only where dnsweir remembers it, and a new node denies it. dnsweir report has the allow that settles it.

      - alert: DnsweirWalksEvicted
        expr: increase(dnsweir_walk_evictions_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} forgets search walks that are still open."
          description: Their later steps may leak, or get a wildcard's answer. A client is flooding it with names; dnsweir report shows which.

      - alert: DnsweirReloadFailed
        expr: increase(dnsweir_reloads_total{result="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} has rejected a config within the last hour."
          description: It serves by the one before, but would not start with this one. dnsweir check names the mistake.

      - alert: DnsweirInternalErrors
        expr: increase(dnsweir_internal_errors_total[15m]) + increase(dnsweir_worker_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} has met a fault in its own code."
          description: Serving goes on. The log has the details, for a bug report.

      - alert: DnsweirApiAway
        expr: dnsweir_api_current == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} cannot read the Kubernetes API."
          description: Probes of cluster DNS take its place, and stop fewer leaks. The log has the reason.

      - alert: DnsweirNodeNotSetUp
        expr: dnsweir_node_synced == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "dnsweir on {{ $labels.instance }} cannot keep its addresses and packet rules in place."
          description: Pods may bypass it, or fail to reach it. The log has the reason.
