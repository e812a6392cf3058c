{{- if .Values.networkPolicy.enabled }}
{{- $services := list (dict "podSelector" (dict "matchLabels" (dict "joiner.sh/role" "service"))) }}
{{- $nats := list (dict "podSelector" (dict "matchLabels" (include "joiner.selector" "nats" | fromYaml))) }}
{{- $doors := dict "api" (dict "http" .Values.networkPolicy.apiFrom) }}
{{- $_ := set $doors "metrics" (dict "metrics" .Values.networkPolicy.metricsFrom) }}
{{- if .Values.postgres.bundled }}{{ $_ := set $doors "postgres" (dict "sql" $services) }}{{ end }}
{{- if .Values.nats.bundled }}{{ $_ := set $doors "nats" (dict "client" $services "cluster" $nats) }}{{ end }}
{{- range $name, $ports := $doors }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "joiner.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- ternary "joiner.sh/role: service" (include "joiner.selector" $name) (eq $name "metrics") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := $ports }}
    {{- /* To Kubernetes, a rule with no peers would mean everyone. */}}
    {{- if $peers }}
    - from: {{ toJson $peers }}
      ports: [{port: {{ get (dict "http" 8000 "metrics" 8080 "sql" 5432 "client" 4222 "cluster" 6222) $port }}}]
    {{- end }}
    {{- end }}
{{- end }}
---
# Only cloud-gateway may reach the node's own credentials: EC2's instance metadata, and the Pod Identity agent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "joiner.metadata" (list . "no-cloud-credentials") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: joiner}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [cloud-gateway]}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.169.254/32, 169.254.170.23/32]}
        - ipBlock: {cidr: "::/0", except: ["fd00:ec2::254/128", "fd00:ec2::23/128"]}
    # The API server, for network plugins whose blocks never match it.
    - ports: [{port: 443}, {port: 6443}]
{{- end }}
