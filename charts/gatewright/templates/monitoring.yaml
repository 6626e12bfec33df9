{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "gatewright.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "gatewright.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
{{- $here := printf "{namespace=%q}" .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gatewright.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: gatewright
      rules:
        - alert: GatewrightHasNoLeader
          expr: absent(gatewright_leader{{ $here }} == 1)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "No replica holds the Lease, so nothing is healed."}
        - alert: GatewrightWatchIsStale
          # A healthy watch is never older than 100 s.
          expr: max by (pod, kind) (gatewright_watch_age_seconds{{ $here }}) > 120
          for: 1m
          labels: {severity: critical}
          annotations: {summary: "A replica no longer hears of changes from the API server. Its log says why."}
        - alert: GatewrightWritesFail
          expr: sum(rate(gatewright_reconcile_errors_total{{ $here }}[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Writes keep failing. `gatewright status -A` says which."}
        - alert: GatewrightRecreateBlocked
          expr: max(gatewright_blocked_recreates{{ $here }}) > 0
          for: 1h
          labels: {severity: warning}
          annotations: {summary: "An immutable field is not as wanted, and recreating its object is held back."}
        - alert: GatewrightConfigurationRejected
          expr: sum(increase(gatewright_xds_rejections_total{{ $here }}[10m])) > 0
          labels: {severity: warning}
          annotations: {summary: "Envoy rejected part of its configuration. The status of the object at fault says why, or else the Gateway's."}
        - alert: GatewrightServesLastGoodCertificate
          expr: max(gatewright_last_good_certificates{{ $here }}) > 0
          labels: {severity: critical}
          annotations: {summary: "A listener's Secret is bad, and its last good certificate serves only until it expires. The Gateway's Events say which."}
        - alert: GatewrightCertificateNotRenewed
          expr: min(gatewright_xds_certificate_expiry_timestamp_seconds{{ $here }} > 0) - time() < 7 * 86400
          for: 1h
          labels: {severity: critical}
          annotations: {summary: "The xDS certificate expires within a week."}
{{- end }}
