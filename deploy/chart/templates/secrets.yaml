{{- if .Values.createSecrets }}
{{- $passwords := dict "postgres" (list "password") "nats" (append (keys .Values.services) "doctor") }}
{{- range $store, $keys := $passwords }}
{{- if (get $.Values $store).bundled }}
{{- $name := print "joiner-" $store }}
{{- $data := (lookup "v1" "Secret" $.Release.Namespace $name).data | default dict }}
{{- range $keys }}
{{- /* With a letter first, so that NATS never reads one as a number. */}}
{{- if not (hasKey $data .) }}{{ $_ := set $data . (print "j" (randAlphaNum 40) | b64enc) }}{{ end }}
{{- end }}
{{- if not (hasKey $data "tls.key") }}
{{- /* Each store has its own authority, whose key is not kept. */}}
{{- $authority := genCA (print $name "-ca") 3650 }}
{{- $server := genSignedCert $name nil (list $name "localhost") 3650 $authority }}
{{- $_ := set $data "ca.crt" (b64enc $authority.Cert) }}
{{- $_ := set $data "tls.crt" (b64enc $server.Cert) }}
{{- $_ := set $data "tls.key" (b64enc $server.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "joiner.metadata" (list $ $store) | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
