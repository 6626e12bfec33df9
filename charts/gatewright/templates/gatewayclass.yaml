{{- if .Values.gatewayClass.create }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayClass.name | quote }}
  labels:
    {{- include "gatewright.labels" . | nindent 4 }}
spec:
  controllerName: {{ .Values.controllerName | quote }}
  {{- with .Values.gatewayClass.parametersRef }}
  parametersRef:
    group: gateway.envoyproxy.io
    kind: EnvoyProxy
    name: {{ required "gatewayClass.parametersRef.name is required" .name | quote }}
    namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- end }}
{{- end }}
