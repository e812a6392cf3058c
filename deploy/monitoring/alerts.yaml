# Prometheus rules for one cluster. For a PrometheusRule, put `groups` under its `spec`.
groups:
  - name: joiner-services
    rules:
      - alert: JoinerServiceMissing
        expr: >-
          (count(count by (component) (joiner_build_info)) or vector(0)) < 7
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value }} of Joiner's 7 services can be scraped"
      - alert: JoinerNoLeader
        expr: >-
          max by (component) (joiner_leader * on (job, instance) group_left (component)
          joiner_build_info{component!="api", observe="false"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica leads {{ $labels.component }}"
      - alert: JoinerViewStale
        expr: >-
          joiner_view_lag_seconds > 15
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} decides nothing, as its view is stale. Check the watcher and NATS"
      - alert: JoinerBusDown
        expr: >-
          joiner_bus_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS"
      - alert: JoinerLogDown
        expr: >-
          joiner_log_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Postgres, so launches and new removals wait"
      - alert: JoinerLogLagging
        expr: >-
          histogram_quantile(0.9, rate(joiner_log_lag_seconds_bucket[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reads events late, or its clock differs from that of Postgres"
      - alert: JoinerWaitingForKarpenter
        expr: >-
          max(joiner_waiting_for_karpenter) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Joiner does nothing, as Karpenter holds its lease"
      - alert: JoinerReconcilesFailing
        expr: >-
          sum by (queue) (rate(joiner_workqueue_reconciles_total{result="error"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Work in the queue {{ $labels.queue }} keeps failing. The logs give the cause"
  - name: joiner-fleet
    rules:
      - alert: JoinerPodsUnschedulable
        expr: >-
          sum(karpenter_scheduler_unschedulable_pods_count) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No pool can take {{ $value }} pods. `joiner why pod` gives the cause"
      - alert: JoinerPoolNearLimit
        expr: >-
          karpenter_nodepools_usage / (karpenter_nodepools_limit > 0) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "NodePool {{ $labels.nodepool }} uses over 90% of its {{ $labels.resource_type }} limit"
      - alert: JoinerPoolNotReady
        expr: >-
          operator_nodepool_status_condition_count{type="Ready", status!="True"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "NodePool {{ $labels.name }} launches nothing: {{ $labels.reason }}"
      - alert: JoinerNodesNotJoining
        expr: >-
          sum by (nodepool) (increase(karpenter_nodeclaims_disrupted_total{reason=~".*_timeout"}[30m])) > 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.nodepool }} time out before they are ready"
      - alert: JoinerCloudCallsFailing
        expr: >-
          sum by (method) (rate(karpenter_cloudprovider_errors_total[10m]))
          / sum by (method) (rate(karpenter_cloudprovider_duration_seconds_count[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most {{ $labels.method }} calls to the cloud fail"
      - alert: JoinerDrainStuck
        expr: >-
          operator_nodeclaim_termination_current_time_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "NodeClaim {{ $labels.name }} was deleted over an hour ago. `joiner why node` says what holds it"
