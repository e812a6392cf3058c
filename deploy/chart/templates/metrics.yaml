apiVersion: v1
kind: Service
metadata:
  {{- include "joiner.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {joiner.sh/role: service}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: joiner
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "joiner.selector" "metrics" | nindent 6 }}
  endpoints:
    # A series about a pod keeps that pod's namespace.
    - {port: metrics, interval: {{ quote .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
