# Prometheus rules. For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: extender-gateway
    rules:
      - alert: ExtenderGatewayHasNoLeader
        expr: max(extender_gateway_leader) == 0 or absent(extender_gateway_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can decide, so pods that ask for a managed resource stay pending.
          description: Read /readyz and the log of each replica.

      - alert: ExtenderGatewayWebhooksAreNarrowed
        expr: max(extender_gateway_webhooks_narrowed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Something keeps adding a namespaceSelector to the webhooks, so device pods outside it are not guarded.
          description: The leader's log has the selector. Stop whatever adds it, or run no device pods outside it.

      - alert: ExtenderGatewayIsNotCalled
        expr: |
          max(extender_gateway_unasked_pods) > 0
          unless sum(rate(extender_gateway_request_duration_seconds_count{endpoint=~"volcano/(predicate|allocateFunc)|kube/filter"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods are pending, and no scheduler asks the gateway about any pod."
          description: >-
            Compare the scheduler's config with the output of `extender-gateway print`. Volcano 1.8.1 sends no calls.
            A queue over its quota, or a cluster with no CPU left, looks the same.

      - alert: ExtenderGatewayRejectsRequests
        expr: |
          sum by (endpoint, cause) (rate(extender_gateway_request_errors_total{endpoint=~"(volcano|kube|admission|peer)/.*"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.endpoint }} fail as {{ $labels.cause }}."
          description: For `unauthenticated`, print the scheduler's settings again. For `too_large`, raise maxBodySize.

      - alert: ExtenderGatewayIsSlow
        expr: |
          histogram_quantile(0.99, sum by (le, endpoint) (
            rate(extender_gateway_request_duration_seconds_bucket{endpoint=~"(volcano|kube)/(predicate|filter|prioritize|allocateFunc)"}[5m])
          )) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One call to {{ $labels.endpoint }} in a hundred takes {{ $value | humanizeDuration }} or more."
          description: The status page shows each extender's latency.

      - alert: ExtenderGatewayExtenderIsFailing
        expr: |
          sum by (extender) (rate(extender_gateway_extender_errors_total[5m]))
          / sum by (extender) (rate(extender_gateway_extender_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.extender }} fail."
          description: Unless it is ignorable, the pods that it manages stay pending.

      - alert: ExtenderGatewayCommitsAreFailing
        expr: |
          sum(rate(extender_gateway_commits_total{outcome!="ok"}[10m]))
          / sum(rate(extender_gateway_commits_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts to bind are refused."
          description: The `outcome` label has the cause, and the pods' events have the details.

      - alert: ExtenderGatewayHasClosedNodes
        expr: max(extender_gateway_closed_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes take no new device pods, because some use of their devices is unaccounted for."
          description: "`extender-gateway inspect` names the pod or Device object at fault."

      - alert: ExtenderGatewayConfigIsInvalid
        expr: increase(extender_gateway_config_reloads_total{outcome="invalid"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A changed config was refused. The last good one is in force, but a restart would fail.
          description: Run `extender-gateway check` on the file.
