{{- if .Values.observerRole }}
{{- $everything := dict "observe" true "schedulerConfig" true "predictionSource" "vpa" "featureGates"
  (dict "CapacityBuffer" true "NodeOverlay" true "PredictionEnabled" true) }}
{{- $rights := "" }}
{{- range $provider := list "simulated" "aws" }}
{{- range list "watcher" "nodeclaim-lifecycle" "disruption" "cloud-gateway" "api" }}
{{- $rights = print $rights (include (print "joiner.rights." .) (set $everything "cloudProvider" $provider)) }}
{{- end }}
{{- end }}
# All that the services need in observe mode, under any settings. It reads no Secret or ConfigMap, and changes nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-observer
rules:
{{- /* With get, for `joiner doctor` and for the address of cluster DNS. */}}
{{- include "joiner.rules" (replace "list,watch" "get,list,watch" $rights) }}
{{- end }}
