{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- range $service := include "joiner.services" . | fromJsonArray }}
{{- $own := get $.Values.services $service }}
{{- $gateway := eq $service "cloud-gateway" }}
{{- $simulator := and $gateway (eq $.Values.cloudProvider "simulated") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "joiner.metadata" (list $ $service) | nindent 2 }}
spec:
  {{- $replicas := int (ternary $own.replicas $.Values.replicas (hasKey $own "replicas")) }}
  {{- if $simulator }}
  # The simulated machines are in this pod's file. A second replica would be a second cloud.
  replicas: {{ min 1 $replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else }}
  replicas: {{ $replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "joiner.selector" $service | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "joiner.selector" $service | nindent 8 }}
        joiner.sh/role: service
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      {{- include "joiner.pod" (list $ $service 65532) | nindent 6 }}
      serviceAccountName: joiner-{{ $service }}
      # If a migration fails, the rollout stops here, and the old pods go on.
      initContainers:
        - name: migrate
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [joiner, migrate]
          env:
            {{- include "joiner.postgresEnv" $ | nindent 12 }}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/joiner, readOnly: true}
          {{- include "joiner.confined" $ | nindent 10 }}
      containers:
        - name: {{ $service }}
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [joiner, run, {{ $service }}]
          env:
            {{- include "joiner.env" (list $ $service) | nindent 12 }}
          {{- if and $gateway $.Values.aws.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote $.Values.aws.credentialsSecret }}}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            {{- if eq $service "api" }}
            - {name: http, containerPort: 8000}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: credentials, mountPath: /etc/joiner, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $simulator }}
            - {name: machines, mountPath: /var/lib/joiner}
            {{- end }}
          {{- include "joiner.confined" $ | nindent 10 }}
      volumes:
        - name: credentials
          projected:
            sources:
              {{- include "joiner.credentials" (list $ $service) | nindent 14 }}
        - {name: tmp, emptyDir: {}}
        {{- if and $simulator $.Values.simulated.existingClaim }}
        - {name: machines, persistentVolumeClaim: {claimName: {{ quote $.Values.simulated.existingClaim }}}}
        {{- else if $simulator }}
        - {name: machines, emptyDir: {}}
        {{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "joiner.metadata" (list . "api") | nindent 2 }}
spec:
  selector:
    {{- include "joiner.selector" "api" | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
