{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gatewright.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "gatewright.selector" . | nindent 6 }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gatewright.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gatewright.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: xds}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: envoy, app.kubernetes.io/component: proxy}
        {{- if (.Values.rateLimit).enabled }}
        - podSelector:
            matchLabels:
              {{- include "gatewright.rateLimit.selector" . | nindent 14 }}
        {{- end }}
        {{- with .Values.networkPolicy.extraXdsPeers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.metricsPeers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
