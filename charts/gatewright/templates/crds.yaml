{{- /*
A CRD is only ever created, never changed or deleted.

Helm's crds/ folder will not do: Helm 4 applies it over whatever is there. Nor will a part of the release:
if Envoy Gateway later replaces the CRD, an upgrade would delete it or a rollback overwrite it. So where Helm
can see the cluster, each missing CRD is a hook, which Helm creates and then forgets.

`helm template` and Argo CD see no cluster, and get plain manifests. Argo CD does pass on which kinds the
cluster serves, and EnvoyPatchPolicy shows that the CRDs are Envoy Gateway's. So that one is made only as a
hook, and only where patches are on.
*/}}
{{- /* `--reuse-values` from a release without this value leaves it unset. */}}
{{- if dig "crds" "enabled" true .Values.AsMap }}
{{- $seesCluster := not (empty (lookup "v1" "Namespace" "" "kube-system")) }}
{{- $areTheirs := .Capabilities.APIVersions.Has "gateway.envoyproxy.io/v1alpha1/EnvoyPatchPolicy" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" }}
{{- $isWanted := not $areTheirs }}
{{- if $seesCluster }}
{{- $isWanted = empty (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- $_ := set $annotations "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- else }}
{{- $_ := set $annotations "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- end }}
{{- if eq $crd.spec.names.kind "EnvoyPatchPolicy" }}
{{- $isWanted = and $isWanted $seesCluster ($.Values.features).envoyPatchPolicy }}
{{- end }}
{{- if $isWanted }}
{{- $_ := set $crd.metadata "annotations" $annotations }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
