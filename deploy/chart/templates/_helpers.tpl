{{/* The services that run, as a JSON list. Two have no job in observe mode. */}}
{{- define "joiner.services" -}}
{{- $all := keys .Values.services | sortAlpha -}}
{{- ternary (without $all "provisioner" "termination") $all .Values.observe | toJson -}}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "joiner.selector" -}}
app.kubernetes.io/name: joiner
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "joiner.metadata" -}}
{{- $root := first . -}}
name: joiner-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "joiner.selector" (last .) | nindent 2 }}
{{- end }}

{{/* What all pods have in common. Takes the root, a component's name and a user ID. */}}
{{- define "joiner.pod" -}}
{{- $values := (first .).Values -}}
{{- $component := index . 1 -}}
# The bundled stores' addresses come from the kubelet's variables for Services, so that nothing needs cluster DNS.
enableServiceLinks: true
dnsPolicy: {{ $values.dnsPolicy }}
priorityClassName: {{ $values.priorityClassName | quote }}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  seccompProfile: {type: RuntimeDefault}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
  # Only preferred, or a rolling upgrade would need a spare node.
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
      - weight: {{ $weight }}
        podAffinityTerm:
          topologyKey: {{ $key }}
          labelSelector:
            matchLabels:
              {{- include "joiner.selector" $component | nindent 14 }}
      {{- end }}
{{- end }}

{{- define "joiner.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Ends a store's StatefulSet, just after its pod's other volumes. Takes its `persistence`. */}}
{{- define "joiner.dataVolume" }}
{{- if .enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote .size }}}}
{{- else }}
        - {name: data, emptyDir: {}}
{{- end }}
{{- end }}
