# Prometheus alert rules. Scrape every node, with one job for each cluster whose name begins with "tercet".
groups:
  - name: tercet-cluster
    rules:
      - alert: TercetNodeDown
        expr: up{job=~"tercet.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Run `tercet cluster status` against another node. Stop no other node until this one is back.

      - alert: TercetClusterDown
        expr: max by (job) (up{job=~"tercet.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped"
          description: Check that the nodes run, and that Prometheus still has its login.

      - alert: TercetQuorumLost
        # The least, so that one node that is cut off does not speak for the rest.
        expr: min by (job) (tercet_leaderless_shards and tercet_nodes > 0) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards of {{ $labels.job }} have no leader"
          description: Run `tercet cluster status`. It names the nodes to start.

      - alert: TercetNodeNotReady
        expr: tercet_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot serve clients"
          description: Its /readyz gives the reason.

      - alert: TercetUnderReplicated
        expr: max by (job) (tercet_under_replicated_shards) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} shards of {{ $labels.job }} have a replica that is not in sync"
          description: Run `tercet doctor`. Stop no node until this has cleared.

      - alert: TercetLeadersFlapping
        expr: max by (job) (changes(tercet_shard_term[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "A shard of {{ $labels.job }} keeps changing its leader"
          description: Look for a stalling disk, a saturated loop or a lossy link. Run `tercet doctor`.

      - alert: TercetShardReformed
        expr: max by (job, shard) (tercet_shard_reformed) > max by (job, shard) (min_over_time(tercet_shard_reformed[1h]))
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.job }} has gone on without a majority"
          description: Acknowledged messages may be lost. See docs/repair.md.

      - alert: TercetWritesFailing
        expr: |
          sum by (job, protocol) (rate(tercet_failed_messages_total[5m]))
            > 0.01 * sum by (job, protocol) (rate(tercet_published_messages_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of {{ $labels.protocol }} messages are not being stored"
          description: Run `tercet doctor`. If it finds nothing, look for a full queue or for batches that are too large.

      - alert: TercetWritesSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(tercet_write_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of writes take over {{ $value | humanizeDuration }}"
          description: Compare the nodes' fsync times, loop loads and replication lags.

  - name: tercet-consumers
    rules:
      - alert: TercetGroupLagging
        expr: max by (job, group) (tercet_group_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind"
          description: Run `tercet why` with its name.

      - alert: TercetQueueLagging
        expr: max by (job, vhost, queue) (tercet_queue_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} in vhost {{ $labels.vhost }} is {{ $value | humanizeDuration }} behind"
          description: Run `tercet why` with its name.

  - name: tercet-nodes
    rules:
      - alert: TercetDiskFull
        expr: tercet_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new messages for lack of space"
          description: Add space, shorten retention, or delete topics or purge queues.

      - alert: TercetDiskFillingUp
        expr: |
          tercet_disk_free_bytes < 0.05 * tercet_disk_size_bytes
            or tercet_disk_free_bytes < 0.4 * tercet_disk_size_bytes
              and predict_linear(tercet_disk_free_bytes[1h], 4 * 3600) < tercet_disk_reserve_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B free, and is nearly full or will be within 4 hours"
          description: Add space, or shorten retention.

      - alert: TercetDiskSlow
        expr: tercet_disk_stalled == 1 or histogram_quantile(0.99, rate(tercet_fsync_seconds_bucket[5m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is slow, or has stalled"
          description: Look at the device and the kernel's log. `tercet node drain` moves the replicas off it.

      - alert: TercetMessagesMissing
        expr: tercet_missing_offsets > 0 and rate(tercet_repaired_bytes_total[10m]) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no good copy of {{ $value }} messages, and is not getting one"
          description: Start any node that is down. Otherwise see docs/repair.md.

      - alert: TercetLoopSaturated
        expr: rate(tercet_loop_turn_seconds_sum[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The event loop of {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time"
          description: Have producers send larger batches, or add nodes.

      - alert: TercetClockSkew
        expr: abs(tercet_clock_offset_seconds) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from the cluster's"
          description: Run NTP on every node.

      - alert: TercetCertificateExpiring
        # Shorten this if your certificates last less than a month.
        expr: tercet_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "--{{ $labels.flag }} of {{ $labels.instance }} has {{ $value | humanizeDuration }} left"
          description: Replace the file. The node loads it with no restart.
