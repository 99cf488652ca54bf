# Example Prometheus rules. For a PrometheusRule, put `groups` under its `spec`.
groups:
- name: windlass
  rules:
  - alert: WindlassHasNoLeader
    expr: absent(windlass_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No copy of the operator works, so checkouts wait and drained nodes stay cordoned.
      description: "Run: kubectl -n windlass-system logs -l app.kubernetes.io/name=windlass"
  - alert: WindlassHasSeveralLeaders
    expr: sum(windlass_leader) > 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: One copy of the operator runs without leader election, or on another Lease.
  - alert: WindlassApiRequestsFail
    expr: >-
      sum(rate(windlass_api_requests_total{code=~"none|401|5.."}[5m]))
      / sum(rate(windlass_api_requests_total[5m])) > 0.2
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The API server fails over a fifth of the operator's requests.
  - alert: WindlassReconcilesFail
    expr: sum by (controller) (rate(windlass_reconciles_total{result=~"error|panic"}[10m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.controller }} controller keeps failing. The log names the object and the cause.
  - alert: WindlassResourceIsStalled
    expr: max by (kind, namespace, name) (windlass_resource_state{state="stalled"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} needs a person."
      description: "Run: windlass status -A"
  - alert: WindlassCheckoutIsStalled
    expr: max(windlass_resources{kind="Checkout",state="stalled"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A Checkout needs a person.
      description: "Run: windlass status -A"
  - alert: WindlassNodeFailed
    expr: sum(increase(windlass_node_outcomes_total{outcome="failed"}[30m])) > 0
    labels: {severity: critical}
    annotations:
      summary: Maintenance of a node failed, and it may still be cordoned.
      description: "Run: kubectl get nodereplacements -o wide"
  - alert: WindlassPoolRunsLow
    expr: >-
      sum by (namespace, name) (windlass_pool_spares{state="available"})
      < 0.25 * sum by (namespace, name) (windlass_pool_spares{state="desired"})
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Pool {{ $labels.namespace }}/{{ $labels.name }} holds under a quarter of its spares.
  - alert: WindlassPoolKeepsPodsWaiting
    expr: max by (namespace, name) (windlass_pool_waiters) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Pool {{ $labels.namespace }}/{{ $labels.name }} has had waiters for 15 minutes. Check its status and its maxReplicas.
  - alert: WindlassCheckoutsAreSlow
    expr: histogram_quantile(0.9, sum by (le) (rate(windlass_checkout_duration_seconds_bucket[15m]))) > 10
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: One checkout in ten waits over 10 s. A pool is probably too small.
