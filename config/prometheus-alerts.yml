# Alert rules for Tain. Add this file to rule_files, and set the thresholds to what you can afford to lose.
# Every worker reports the whole cluster's lag, so the rules take the maximum and not the sum.
groups:
  - name: mirror-lag
    rules:
      - alert: MirrorLagHigh
        expr: max by (connector, sourcecluster, targetcluster, topic) (tain_lag_seconds) > 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.topic }} is {{ $value | humanizeDuration }} behind on {{ $labels.targetcluster }}"
          description: "`tain lag` shows the state of its partitions, and what blocks them."

      # Needs only the lag exporter's two gauges, and does not depend on the records' timestamps.
      - alert: MirrorNotAdvancing
        expr: >
          max by (connector, sourcecluster, targetcluster, topic) (
            (mirrormaker_source_topics_logendoffset offset 5m - mirrormaker_currentoffset) > 0
            and changes(mirrormaker_currentoffset[5m]) == 0
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A partition of {{ $labels.topic }} has had records waiting for 5 minutes, and has not moved"

      - alert: MirrorLagUnknown
        expr: min by (connector, sourcecluster, targetcluster, side) (tain_lag_reader_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.side }} of {{ $labels.sourcecluster }}->{{ $labels.targetcluster }} cannot be read, so its lag is not known"
          description: "`/{{ $labels.side }}-consumer/status` gives the cause."

      - alert: MirrorMetricsAbsent
        expr: absent(tain_build_info)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No worker and no lag exporter is being scraped

  - name: tain
    rules:
      - alert: TainPartitionsBlocked
        expr: max by (connector, sourcecluster, targetcluster, reason) (tain_blocked_partitions{reason!~"failed_over|paused"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.connector }} are blocked: {{ $labels.reason }}"
          description: "`tain status` gives the cause and the remedy."

      - alert: TainPartitionsDown
        expr: max by (connector, sourcecluster, targetcluster) (tain_partitions{state="down"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No running task has {{ $value }} partitions of {{ $labels.connector }}"

      - alert: TainJobFailed
        expr: >
          kafka_connect_connector_status{status="failed"} or kafka_connect_connector_task_status{status="failed"}
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.connector }} has failed on {{ $labels.instance }}"
          description: "`tain status` gives the cause."

      - alert: TainRecordsLost
        expr: tain_problems{kind="data_lost"}
        labels:
          severity: critical
        annotations:
          summary: "The source deleted records before {{ $labels.connector }} had copied them"
          description: "`tain status` names the offsets."

      - alert: TainNotReadyToFailOver
        expr: >
          max by (connector, sourcecluster, targetcluster) (tain_failover_verdict{verdict!~"ready|failed_over"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.sourcecluster }} could not fail over cleanly to {{ $labels.targetcluster }} now"
          description: "`tain ready` says what would be lost or left out, and the remedy."

      - alert: TainGroupTranslationStale
        expr: max by (connector, sourcecluster, targetcluster) (tain_group_translation_age_seconds) > 300
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A failover to {{ $labels.targetcluster }} would use commits that are {{ $value | humanizeDuration }} old"

      - alert: TainHeartbeatsLate
        expr: min by (connector, sourcecluster, targetcluster, stage) (tain_heartbeat_age_seconds) > 300
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "No heartbeat has been {{ $labels.stage }} to {{ $labels.targetcluster }} for {{ $value | humanizeDuration }}"

      - alert: TainWorkerIdle
        expr: tain_worker_state{state!="active"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} takes no work: {{ $labels.state }}"
          description: "`/health` says why."

      - alert: TainLeaderUnstable
        expr: increase(tain_raft_leader_changes_total[15m]) > 5
        labels:
          severity: warning
        annotations:
          summary: "The leader keeps changing, as {{ $labels.instance }} sees it"
