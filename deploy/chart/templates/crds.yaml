{{- /* Not in a crds/ folder: Helm 4 applies those over Karpenter's, and never upgrades them. */}}
{{- if and .Values.installCrds (not .Values.observe) }}
{{- $wanted := dict
  "KWOKNodeClass" (eq .Values.cloudProvider "simulated")
  "EC2NodeClass" (eq .Values.cloudProvider "aws")
  "CapacityBuffer" (eq true (.Values.featureGates.CapacityBuffer | default false))
}}
{{- /* Deleting a CRD would delete its objects, and so every node. */}}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled"
}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $ours := and (eq (get $notes "meta.helm.sh/release-name") $.Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if and (dig $crd.spec.names.kind true $wanted) (or (not $found) $ours) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
