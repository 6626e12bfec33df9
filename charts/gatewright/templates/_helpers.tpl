{{/* With the namespace, this is the installation's ID: changing it disowns every proxy. */}}
{{- define "gatewright.name" -}}
{{- ternary .Release.Name (printf "%s-gatewright" .Release.Name) (contains "gatewright" .Release.Name) | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "gatewright.selector" -}}
app.kubernetes.io/name: gatewright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Envoy Gateway's name, which monitoring selects on. */}}
{{- define "gatewright.rateLimit.selector" -}}
app.kubernetes.io/name: envoy-ratelimit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gatewright.labels" -}}
{{ include "gatewright.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gatewright.metadata" -}}
name: {{ include "gatewright.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gatewright.labels" . | nindent 2 }}
{{- end }}

{{/* A Role, or with no namespace a ClusterRole, bound to the controller. */}}
{{- define "gatewright.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s:%s:%s" .root.Release.Namespace (include "gatewright.name" .root) .purpose }}
{{- range list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $name | quote }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "gatewright.labels" $.root | nindent 4 }}
{{- if eq . $kind }}
rules:
  {{- include (printf "gatewright.rules.%s" $.purpose) $.root | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gatewright.name" $.root }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
