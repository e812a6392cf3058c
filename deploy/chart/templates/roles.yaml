{{- range $service := include "joiner.services" . | fromJsonArray }}
{{- $notes := deepCopy ((get $.Values.services $service).serviceAccountAnnotations | default dict) }}
{{- if and (eq $service "cloud-gateway") $.Values.aws.roleArn }}
{{- $_ := set $notes "eks.amazonaws.com/role-arn" $.Values.aws.roleArn }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "joiner.metadata" (list $ $service) | nindent 2 }}
  annotations: {{ toJson $notes }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-{{ $service }}
rules:
{{- include "joiner.rules" (include (print "joiner.rights." $service) $.Values) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner-{{ $service }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: joiner-{{ $service }}}
subjects:
  - {kind: ServiceAccount, name: joiner-{{ $service }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}

{{- /* New AWS nodes are told the address of cluster DNS. Simulated ones send heartbeats. */}}
{{- $aws := eq .Values.cloudProvider "aws" }}
{{- if or $aws (not .Values.observe) }}
{{- $namespace := ternary "kube-system" "kube-node-lease" $aws }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: joiner-cloud-gateway, namespace: {{ $namespace }}}
rules:
  {{- if $aws }}
  - {apiGroups: [""], resources: [services], resourceNames: [kube-dns], verbs: [get]}
  {{- else }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: joiner-cloud-gateway, namespace: {{ $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: joiner-cloud-gateway}
subjects:
  - {kind: ServiceAccount, name: joiner-cloud-gateway, namespace: {{ quote .Release.Namespace }}}
{{- end }}
