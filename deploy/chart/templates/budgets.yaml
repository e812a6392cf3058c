{{- $stores := ternary (list "nats") list .Values.nats.bundled }}
{{- range concat (include "joiner.services" . | fromJsonArray) $stores }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "joiner.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "joiner.selector" . | nindent 6 }}
{{- end }}
