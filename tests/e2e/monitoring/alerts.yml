# For `promtool test rules`. Each series has one value a minute.
rule_files: [../../../config/prometheus-alerts.yml]
tests:
  - name: a mirror that is a little behind, and an idle partition
    interval: 1m
    input_series:
      - {series: tain_build_info, values: 1+0x20}
      - {series: 'tain_lag_seconds{topic="busy"}', values: 2+0x20}
      - {series: 'mirrormaker_source_topics_logendoffset{topic="busy"}', values: 10+100x20}
      - {series: 'mirrormaker_currentoffset{topic="busy"}', values: 0+100x20}
      - {series: 'mirrormaker_source_topics_logendoffset{topic="idle"}', values: 5+0x17 6 6 6}
      - {series: 'mirrormaker_currentoffset{topic="idle"}', values: 5+0x20}
      - {series: 'tain_lag_reader_up{side="source"}', values: 1+0x19 0}
      - {series: 'tain_blocked_partitions{reason="failed_over"}', values: 3+0x20}
      - {series: 'tain_blocked_partitions{reason="paused"}', values: 3+0x20}
      - {series: 'tain_failover_verdict{verdict="ready"}', values: 1+0x20}
      - {series: 'tain_failover_verdict{verdict="failed_over"}', values: 1+0x20}
      - {series: 'tain_partitions{state="copying"}', values: 2+0x20}
      - {series: 'kafka_connect_connector_task_status{status="running"}', values: 1+0x20}
      - {series: tain_group_translation_age_seconds, values: 5+0x20}
      - {series: tain_heartbeat_age_seconds, values: 1+0x20}
      - {series: 'tain_worker_state{state="active"}', values: 1+0x20}
      - {series: tain_raft_leader_changes_total, values: 0+0x10 1+0x9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}

  - name: every fault at once
    interval: 1m
    input_series:
      - {series: 'tain_lag_seconds{topic="t"}', values: 0+60x20}
      - {series: 'mirrormaker_source_topics_logendoffset{topic="t"}', values: 6+0x20}
      - {series: 'mirrormaker_currentoffset{topic="t"}', values: 5+0x20}
      - {series: 'tain_lag_reader_up{side="target"}', values: 0+0x20}
      - {series: 'tain_blocked_partitions{reason="refused"}', values: 1+0x20}
      - {series: 'tain_partitions{state="down"}', values: 1+0x20}
      - {series: 'kafka_connect_connector_task_status{status="failed"}', values: 1+0x20}
      - {series: 'tain_failover_verdict{verdict="unknown"}', values: 1+0x20}
      - {series: 'tain_problems{kind="data_lost"}', values: 1+0x20}
      - {series: tain_group_translation_age_seconds, values: 0+60x20}
      - {series: tain_heartbeat_age_seconds, values: 0+60x20}
      - {series: 'tain_worker_state{state="standby"}', values: 1+0x20}
      - {series: tain_raft_leader_changes_total, values: 0+1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MirrorLagHigh"}', value: 1}
          - {labels: '{alertname="MirrorNotAdvancing"}', value: 1}
          - {labels: '{alertname="MirrorLagUnknown"}', value: 1}
          - {labels: '{alertname="MirrorMetricsAbsent"}', value: 1}
          - {labels: '{alertname="TainPartitionsBlocked"}', value: 1}
          - {labels: '{alertname="TainPartitionsDown"}', value: 1}
          - {labels: '{alertname="TainJobFailed"}', value: 1}
          - {labels: '{alertname="TainRecordsLost"}', value: 1}
          - {labels: '{alertname="TainNotReadyToFailOver"}', value: 1}
          - {labels: '{alertname="TainGroupTranslationStale"}', value: 1}
          - {labels: '{alertname="TainHeartbeatsLate"}', value: 1}
          - {labels: '{alertname="TainWorkerIdle"}', value: 1}
          - {labels: '{alertname="TainLeaderUnstable"}', value: 1}
