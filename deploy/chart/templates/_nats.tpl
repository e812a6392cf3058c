{{/* NATS's users. Each hears only its own replies, and may make only its own calls to cloud-gateway. */}}
{{- define "joiner.natsUsers" -}}
{{- $calls := dict
  "provisioner" (list "market")
  "nodeclaim-lifecycle" (list "market" "sold_out" "list" "exists" "launch" "hooks" "terminate")
  "disruption" (list "market" "repair_policies")
  "termination" (list "exists" "terminate" "reboot")
  "api" (list "market")
  "doctor" (list "market" "check")
-}}
users: [
{{- range $user := append (keys .Values.services | sortAlpha) "doctor" }}
  {{- $publish := list }}
  {{- $subscribe := list (printf "_INBOX.%s.>" $user) }}
  {{- if eq $user "watcher" }}
    {{- $publish = list "facts.>" "$JS.API.STREAM.NAMES" "$JS.API.STREAM.CREATE.*" "$JS.API.STREAM.UPDATE.*" "$JS.API.STREAM.DELETE.*" "$JS.API.CONSUMER.CREATE.*" "$JS.FC.>" }}
    {{- $subscribe = append $subscribe "facts.*.core.marker" }}
  {{- else if eq $user "doctor" }}
    {{- $publish = list "$JS.API.INFO" }}
  {{- else }}
    {{- $publish = list "$JS.API.CONSUMER.CREATE.>" "$JS.API.CONSUMER.INFO.>" "$JS.API.CONSUMER.DELETE.>" "$JS.FC.>" }}
    {{- $subscribe = append $subscribe "facts.*.core.marker" }}
  {{- end }}
  {{- if eq $user "cloud-gateway" }}
    {{- $publish = append $publish "_INBOX.>" }}
    {{- $subscribe = append $subscribe "cloud.*" }}
  {{- end }}
  {{- range get $calls $user | default list }}{{ $publish = append $publish (print "cloud." .) }}{{ end }}
  {
    user: joiner-{{ $user }}
    password: ${{ include "joiner.natsVariable" $user }}
    permissions: {publish: {{ toRawJson $publish }}, subscribe: {{ toRawJson $subscribe }}}
  }
{{- end }}
]
{{- end }}

{{- define "joiner.natsVariable" }}PASSWORD_{{ upper . | replace "-" "_" }}{{ end }}

{{/* The files of the bundled servers: one for each, and what they share. */}}
{{- define "joiner.natsConfig" -}}
{{- $servers := until (int .Values.nats.replicas) -}}
users.conf: |
  {{- include "joiner.natsUsers" . | nindent 2 }}
{{- if .Values.nats.bundled }}
shared.conf: |
  port: 4222
  http_port: 8222
  tls {cert_file: "/etc/tls/tls.crt", key_file: "/etc/tls/tls.key", timeout: 10}
  jetstream {store_dir: "/var/lib/nats", max_memory_store: {{ .Values.nats.maxMemoryStore }}}
  authorization {
    timeout: 10
    include users.conf
  }
{{- range $own := $servers }}
joiner-nats-{{ $own }}.conf: |
  server_name: joiner-nats-{{ $own }}
  server_tags: [joiner-nats-{{ $own }}]  # by which the watcher keeps its stream off a lost server
  include shared.conf
  {{- if gt (len $servers) 1 }}
  cluster {
    name: joiner
    port: 6222
    no_advertise: true
    # Peers check each other's certificates, both ways.
    tls {cert_file: "/etc/tls/tls.crt", key_file: "/etc/tls/tls.key", ca_file: "/etc/tls/ca.crt", timeout: 10}
    # The other routes are addresses, so NATS checks their certificates against the one name that is here.
    routes: [
      {{- range $servers }}
      {{ ternary "\"nats://localhost:6222\"" (print "$ROUTE_" .) (eq . $own) }}
      {{- end }}
    ]
  }
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
