groups:
  - name: stormproxy
    rules:
      - alert: StormproxyBackendFails
        # A client error is left out, since a 404 is often the right answer.
        expr: >-
          sum by (instance, backend) (increase(stormproxy_exchanges_total{backend=~"llm|tool", source="backend", result!~"ok|client_error"}[5m])) >= 5
          and sum by (instance, backend) (rate(stormproxy_exchanges_total{source="backend", result!~"ok|client_error"}[5m]))
          > 0.2 * sum by (instance, backend) (rate(stormproxy_exchanges_total{source="backend"}[5m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over a fifth of {{ $labels.backend }} calls fail for real. No injected fault causes this."}

      - alert: StormproxyFailsMostCalls
        expr: >-
          sum by (instance) (rate(stormproxy_exchanges_total{backend=~"llm|tool", source="fault", result!="ok"}[5m]))
          > 0.5 * sum by (instance) (rate(stormproxy_exchanges_total{backend=~"llm|tool"}[5m]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Injected faults have failed most calls for 15 minutes. `stormproxy control clear` stops them."}

      # The next three spare a selective profile, which rightly does nothing until test traffic comes.
      - alert: StormproxySeesNoTraffic
        expr: >-
          max by (instance) (stormproxy_profile_active unless stormproxy_profile_selective == 1)
          unless sum by (instance) (rate(stormproxy_exchanges_total[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A profile is active but no traffic is seen. The agent may be bypassing the proxy.}

      - alert: StormproxyDeliversNoFaults
        expr: >-
          max by (instance) (stormproxy_profile_active unless stormproxy_profile_selective == 1)
          and sum by (instance) (rate(stormproxy_exchanges_total{backend=~"llm|tool"}[30m])) > 0
          unless sum by (instance) (rate(stormproxy_faults_total[30m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: There is traffic but no rule fires. Check the profile's match and when.}

      - alert: StormproxyFaultsLeftOn
        expr: stormproxy_profile_active unless stormproxy_profile_selective == 1
        for: 12h
        labels: {severity: info}
        annotations: {summary: "Profile {{ $labels.profile }} has been active for twelve hours."}

      - alert: StormproxyRetryStorm
        expr: sum by (instance) (rate(stormproxy_retries_total{result="failed"}[5m])) > 5
        for: 2m
        labels: {severity: warning}
        annotations: {summary: The agent repeats failing requests more than five times a second.}

      - alert: StormproxyLosesRecords
        expr: increase(stormproxy_recording_drops_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: Exchanges are missing from the session. The disk may be full.}

      - alert: StormproxyErrors
        expr: increase(stormproxy_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "stormproxy itself failed, or a client distrusts it. Its log says which."}

      - alert: StormproxyProfileRefused
        expr: stormproxy_profile_reload_errors > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "An edited profile was refused, and the old rules stay. `stormproxy control status` says why."}

      - alert: StormproxyDown
        expr: up{job="stormproxy"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The proxy does not answer, so the agent cannot reach its backends."}
