{{- /* Mistakes that the schema could refuse, but not explain. */}}
{{- $own := dict
  "CLOUD_PROVIDER" "cloudProvider"
  "OBSERVE" "observe"
  "FEATURE_GATES" "featureGates"
  "IGNORE_DRA_REQUESTS" "ignoreDraRequests"
  "PREDICTION_SOURCE" "predictionSource"
  "SCHEDULER_CONFIG" "schedulerConfig"
  "SURGE" "surge"
  "EXTERNAL_KUBELET" "simulated.externalKubelet"
  "AWS_REGION" "aws.region"
  "DATABASE_URL" "postgres.external"
  "NATS_URL" "nats.external"
}}
{{- range $name, $_ := .Values.settings }}
{{- if hasKey $own $name }}
{{- fail (printf "settings.%s is refused: set the value %s instead" $name (get $own $name)) }}
{{- else if regexMatch "^(AWS_.*|PG.*|NATS_.*|KUBECONFIG|API_TOKEN)$" $name }}
{{- fail (printf "settings.%s is refused, as every service would get it: use services.NAME.env" $name) }}
{{- else if has $name (list "BIND_ADDRESS" "METRICS_PORT" "HEALTH_PROBE_PORT" "API_PORT") }}
{{- fail (printf "settings.%s is refused: the chart's probes and Services depend on it" $name) }}
{{- end }}
{{- end }}
{{- if and (ne .Values.cloudProvider "aws") (values .Values.aws | compact) }}
{{- fail "aws.* is set, but cloudProvider is simulated, which leaves every pool of an EC2NodeClass alone: set cloudProvider=aws" }}
{{- end }}
