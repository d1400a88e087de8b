# promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: neither a healthy node nor one that is cut off raises an alert
    interval: 1m
    input_series:
      - {series: 'up{job="tercet", instance="a"}', values: 1x30}
      - {series: 'tercet_nodes{job="tercet", instance="a"}', values: 3x30}
      - {series: 'tercet_nodes{job="tercet", instance="b"}', values: 3x30}
      - {series: 'tercet_leaderless_shards{job="tercet", instance="a"}', values: 0x30}
      - {series: 'tercet_leaderless_shards{job="tercet", instance="b"}', values: 16x30}
      - {series: 'tercet_shard_reformed{job="tercet", instance="a", shard="1"}', values: 1x30}
      - {series: 'tercet_disk_size_bytes{job="tercet", instance="a"}', values: 1000x30}
      - {series: 'tercet_disk_free_bytes{job="tercet", instance="a"}', values: 300x30}
      - {series: 'tercet_disk_reserve_bytes{job="tercet", instance="a"}', values: 10x30}
      - {series: 'tercet_published_messages_total{job="tercet", instance="a", protocol="amqp"}', values: 0x30}
      - {series: 'tercet_failed_messages_total{job="tercet", instance="a", protocol="amqp"}', values: 0x30}
      - {series: 'tercet_missing_offsets{job="tercet", instance="a"}', values: 900-10x30}
      - {series: 'tercet_repaired_bytes_total{job="tercet", instance="a"}', values: 0+1000x30}
      - {series: 'tercet_loop_turn_seconds_sum{job="tercet", instance="a"}', values: 0+30x30}
      - {series: 'tercet_group_lag_seconds{job="tercet", instance="a", group="g"}', values: 2x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: every alert can fire
    interval: 1m
    input_series:
      - {series: 'up{job="tercet-2", instance="z"}', values: 0x30}
      - {series: 'tercet_ready{job="tercet", instance="a"}', values: 0x30}
      - {series: 'tercet_nodes{job="tercet", instance="a"}', values: 3x30}
      - {series: 'tercet_leaderless_shards{job="tercet", instance="a"}', values: 16x30}
      # A node that is in no cluster knows of no shards.
      - {series: 'tercet_nodes{job="tercet", instance="b"}', values: 0x30}
      - {series: 'tercet_leaderless_shards{job="tercet", instance="b"}', values: 0x30}
      - {series: 'tercet_under_replicated_shards{job="tercet", instance="a"}', values: 1x30}
      - {series: 'tercet_shard_term{job="tercet", instance="a", shard="1"}', values: 1+1x30}
      - {series: 'tercet_shard_reformed{job="tercet", instance="a", shard="1"}', values: 0x9 1x20}
      - {series: 'tercet_published_messages_total{job="tercet", instance="a", protocol="amqp"}', values: 0x30}
      - {series: 'tercet_failed_messages_total{job="tercet", instance="a", protocol="amqp"}', values: 0+5x30}
      - {series: 'tercet_write_seconds_bucket{job="tercet", instance="a", le="0.5"}', values: 0+90x30}
      - {series: 'tercet_write_seconds_bucket{job="tercet", instance="a", le="1"}', values: 0+100x30}
      - {series: 'tercet_write_seconds_bucket{job="tercet", instance="a", le="+Inf"}', values: 0+100x30}
      - {series: 'tercet_group_lag_seconds{job="tercet", instance="a", group="g"}', values: 0+60x30}
      - {series: 'tercet_queue_lag_seconds{job="tercet", instance="a", vhost="/", queue="q"}', values: 0+60x30}
      - {series: 'tercet_disk_full{job="tercet", instance="a"}', values: 1x30}
      - {series: 'tercet_disk_stalled{job="tercet", instance="a"}', values: 1x30}
      - {series: 'tercet_disk_size_bytes{job="tercet", instance="a"}', values: 1000x30}
      - {series: 'tercet_disk_free_bytes{job="tercet", instance="a"}', values: 300-2x30}
      - {series: 'tercet_disk_reserve_bytes{job="tercet", instance="a"}', values: 10x30}
      - {series: 'tercet_missing_offsets{job="tercet", instance="a"}', values: 7x30}
      - {series: 'tercet_repaired_bytes_total{job="tercet", instance="a"}', values: 0x30}
      - {series: 'tercet_loop_turn_seconds_sum{job="tercet", instance="a"}', values: 0+59x30}
      - {series: 'tercet_clock_offset_seconds{job="tercet", instance="a"}', values: -5x30}
      - {series: 'tercet_certificate_expiry_timestamp_seconds{job="tercet", instance="a", flag="tls-cert"}', values: 86400x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 18}]
    alert_rule_test:
      - alertname: TercetGroupLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: tercet, group: g, severity: warning}
            exp_annotations: {summary: Group g is 30m 0s behind, description: Run `tercet why` with its name.}
