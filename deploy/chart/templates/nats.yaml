# With an external NATS, this holds only the users to give it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "joiner.metadata" (list . "nats") | nindent 2 }}
data:
  {{- include "joiner.natsConfig" . | nindent 2 }}
{{- if .Values.nats.bundled }}
{{- $servers := until (int .Values.nats.replicas) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "joiner.metadata" (list . "nats") | nindent 2 }}
spec:
  selector:
    {{- include "joiner.selector" "nats" | nindent 4 }}
  ports:
    - {name: client, port: 4222, targetPort: client}
{{- range $servers }}
---
# A fixed address for each server, by which its peers find it without DNS.
apiVersion: v1
kind: Service
metadata:
  {{- include "joiner.metadata" (list $ (print "nats-" .)) | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: joiner-nats-{{ . }}}
  ports:
    - {name: cluster, port: 6222, targetPort: cluster}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "joiner.metadata" (list . "nats") | nindent 2 }}
spec:
  serviceName: joiner-nats
  replicas: {{ len $servers }}
  podManagementPolicy: Parallel  # none is ready without a quorum
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "joiner.selector" "nats" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "joiner.selector" "nats" | nindent 8 }}
      annotations:
        {{- $digest := dict "joiner.sh/config" (include "joiner.natsConfig" . | sha256sum) }}
        {{- merge $digest .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "joiner.pod" (list . "nats" 65532) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          command: [nats-server, --config, /etc/nats/$(POD_NAME).conf]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- range $servers }}
            - {name: ROUTE_{{ . }}, value: '"$(JOINER_NATS_{{ . }}_PORT_6222_TCP)"'}
            {{- end }}
            {{- range append (keys .Values.services | sortAlpha) "doctor" }}
            - name: {{ include "joiner.natsVariable" . }}
              valueFrom: {secretKeyRef: {name: joiner-nats, key: {{ . }}}}
            {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: cluster, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          livenessProbe: {httpGet: {path: /varz, port: monitor}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            - {name: data, mountPath: /var/lib/nats}
          {{- include "joiner.confined" . | nindent 10 }}
      volumes:
        - {name: config, configMap: {name: joiner-nats}}
        - {name: tls, secret: {secretName: joiner-nats, defaultMode: 288}}  # 0440
{{- include "joiner.dataVolume" .Values.nats.persistence }}
{{- end }}
