{{- if .Values.postgres.bundled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "joiner.metadata" (list . "postgres") | nindent 2 }}
data:
  start.sh: |
    {{- .Files.Get "files/postgres.sh" | nindent 4 }}
  pg_hba.conf: |
    local all all trust
    hostssl joiner joiner all scram-sha-256
---
apiVersion: v1
kind: Service
metadata:
  {{- include "joiner.metadata" (list . "postgres") | nindent 2 }}
spec:
  selector:
    {{- include "joiner.selector" "postgres" | nindent 4 }}
  ports:
    - {name: sql, port: 5432, targetPort: sql}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "joiner.metadata" (list . "postgres") | nindent 2 }}
spec:
  serviceName: joiner-postgres
  replicas: 1
  podManagementPolicy: Parallel  # or a pod that cannot start would block the upgrade that mends it
  selector:
    matchLabels:
      {{- include "joiner.selector" "postgres" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "joiner.selector" "postgres" | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "joiner.pod" (list . "postgres" 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.image }}
          command: [sh, /etc/postgres/start.sh]
          args:
            - --listen_addresses=*
            - --port=5432
            - --unix_socket_directories=/run/postgresql
            - --hba_file=/etc/postgres/pg_hba.conf
            - --ssl=on
            - --ssl_cert_file=/etc/tls/tls.crt
            - --ssl_key_file=/etc/tls/tls.key
            - --max_connections=200
            - --dynamic_shared_memory_type=mmap  # a container's /dev/shm is small
          env:
            - {name: PGDATA, value: /var/lib/postgresql/joiner}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: joiner-postgres, key: password}}}
          ports:
            - {name: sql, containerPort: 5432}
          # No liveness probe: it would cut a long recovery short.
          readinessProbe:
            exec: {command: [pg_isready, --host=/run/postgresql, --port=5432, --username=joiner]}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson .Values.postgres.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/postgres, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            - {name: socket, mountPath: /run/postgresql}
            - {name: data, mountPath: /var/lib/postgresql}
          {{- include "joiner.confined" . | nindent 10 }}
      volumes:
        - {name: config, configMap: {name: joiner-postgres}}
        - {name: tls, secret: {secretName: joiner-postgres, defaultMode: 288}}  # 0440
        - {name: socket, emptyDir: {}}
{{- include "joiner.dataVolume" .Values.postgres.persistence }}
{{- end }}
