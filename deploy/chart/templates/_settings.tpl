{{/* How to reach Postgres. */}}
{{- define "joiner.postgresEnv" -}}
{{- $external := .Values.postgres.external -}}
{{- if .Values.postgres.bundled -}}
# Its authority has signed no other certificate, so the name need not be checked. The brackets are for IPv6.
- name: DATABASE_URL
  value: postgresql:///joiner?user=joiner&host=[$(JOINER_POSTGRES_SERVICE_HOST)]:$(JOINER_POSTGRES_SERVICE_PORT)
- {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: joiner-postgres, key: password}}}
- {name: PGSSLMODE, value: verify-ca}
{{- else -}}
- {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote $external.secret }}, key: url}}}
- {name: PGSSLMODE, value: {{ $external.sslMode }}}
{{- end }}
{{- if or .Values.postgres.bundled $external.caSecret }}
- {name: PGSSLROOTCERT, value: /etc/joiner/postgres-ca.crt}
{{- else if hasPrefix "verify" $external.sslMode }}
- {name: PGSSLROOTCERT, value: /etc/ssl/certs/ca-certificates.crt}
{{- end }}
{{- end }}

{{/* A service's environment. Takes the root and its name. */}}
{{- define "joiner.env" -}}
{{- $values := (first .).Values -}}
{{- $service := last . -}}
{{- $gates := list -}}
{{- range $name, $on := $values.featureGates }}{{ $gates = append $gates (printf "%s=%t" $name $on) }}{{ end -}}
{{- $env := dict
  "CLOUD_PROVIDER" $values.cloudProvider
  "OBSERVE" $values.observe
  "FEATURE_GATES" (join "," $gates)
  "IGNORE_DRA_REQUESTS" $values.ignoreDraRequests
  "PREDICTION_SOURCE" $values.predictionSource
  "SCHEDULER_CONFIG" (ternary "" (toJson $values.schedulerConfig) (empty $values.schedulerConfig))
  "SURGE" $values.surge
  "METRICS_PORT" "8080"
  "HEALTH_PROBE_PORT" "8081"
  "NATS_USER" (print "joiner-" $service)
  "NATS_PASSWORD_FILE" "/etc/joiner/nats-password"
-}}
{{- if $values.nats.bundled }}
  {{- $_ := set $env "NATS_URL" "$(JOINER_NATS_PORT_4222_TCP)" }}
  {{- $_ := set $env "NATS_TLS_SERVER_NAME" "joiner-nats" }}
{{- else }}
  {{- $_ := set $env "NATS_URL" (join "," $values.nats.external.urls) }}
{{- end }}
{{- if or $values.nats.bundled $values.nats.external.caSecret }}
  {{- $_ := set $env "NATS_CA_FILE" "/etc/joiner/nats-ca.crt" }}
{{- end }}
{{- if eq $service "api" }}
  {{- $env = merge $env (dict "API_BIND_ADDRESS" "0.0.0.0" "API_PORT" "8000") }}
{{- else if and (eq $service "cloud-gateway") (eq $values.cloudProvider "aws") }}
  {{- $_ := set $env "CLUSTER_NAME" $values.aws.clusterName }}
  {{- $_ := set $env "AWS_REGION" $values.aws.region }}
  {{- $_ := set $env "INTERRUPTION_QUEUE" $values.aws.interruptionQueue }}
{{- else if eq $service "cloud-gateway" }}
  {{- $_ := set $env "SIMULATOR_STATE_PATH" "/var/lib/joiner/simulator.db" }}
  {{- $_ := set $env "EXTERNAL_KUBELET" $values.simulated.externalKubelet }}
{{- end }}
{{- range $name, $value := $values.settings }}{{ $_ := set $env $name $value }}{{ end }}
{{- $own := (get $values.services $service).env | default list }}
{{- range $own }}{{ $_ := unset $env .name }}{{ end -}}
{{ include "joiner.postgresEnv" (first .) }}
- {name: BIND_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- range $name, $value := $env }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end }}
{{- range $own }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* The files in a service's /etc/joiner: only its own password, and no private key. Takes the root and its name. */}}
{{- define "joiner.credentials" -}}
{{- $values := (first .).Values -}}
- secret:
    name: {{ ternary "joiner-nats" $values.nats.external.secret $values.nats.bundled | quote }}
    items: [{key: {{ last . }}, path: nats-password}]
{{- range $name := list "nats" "postgres" }}
{{- $store := get $values $name }}
{{- with ternary (print "joiner-" $name) $store.external.caSecret $store.bundled }}
- secret:
    name: {{ quote . }}
    items: [{key: ca.crt, path: {{ $name }}-ca.crt}]
{{- end }}
{{- end }}
{{- end }}
