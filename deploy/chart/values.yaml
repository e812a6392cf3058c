# docs/operations.md explains these. A cluster has one Joiner, so its objects have fixed names.

image:
  repository: joiner  # build deploy/Dockerfile, and push it where your nodes can pull it
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# These decide the services' roles as well as their settings.
cloudProvider: simulated  # or aws
observe: false
featureGates: {}  # such as {NodeRepair: true}
ignoreDraRequests: true
predictionSource: vpa
schedulerConfig: {}
surge: true

# Any other variable of docs/settings.md, for every service, such as {LOG_LEVEL: debug}.
settings: {}

aws:
  clusterName: ""
  region: ""
  interruptionQueue: ""
  roleArn: ""  # for IRSA. Pod Identity needs nothing here
  credentialsSecret: ""  # a Secret of AWS_* variables, where there is neither

simulated:
  externalKubelet: false
  existingClaim: ""  # keeps the simulated machines' file when cloud-gateway's pod is replaced

replicas: 2
# Each may also have `replicas`, `env` (a list, as in a container) and `serviceAccountAnnotations`.
services:
  watcher:
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1536Mi}}
  provisioner:
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2560Mi}}
  nodeclaim-lifecycle:
    resources: {requests: {cpu: 50m, memory: 192Mi}, limits: {memory: 1536Mi}}
  disruption:
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2560Mi}}
  termination:
    resources: {requests: {cpu: 50m, memory: 192Mi}, limits: {memory: 1536Mi}}
  cloud-gateway:
    resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1536Mi}}
  api:
    resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1536Mi}}

# For all pods. Whatever these say, none runs on a node of a NodePool.
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
priorityClassName: system-cluster-critical
podAnnotations: {}
# The node's resolver, as cluster DNS may be waiting for a node. External stores inside the cluster need ClusterFirst.
dnsPolicy: Default

# Installs and upgrades the CRDs, but for those that someone else has installed. None is ever deleted.
installCrds: true

# The bundled stores' passwords and certificates are made at install, and read back at each upgrade. Tools that only
# render the chart, such as Argo CD, cannot read them back: set this to false, and create the two Secrets yourself.
createSecrets: true

postgres:
  bundled: true
  image: postgres:18-trixie
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
  persistence: {enabled: true, size: 20Gi, storageClass: ""}
  external:
    secret: ""  # its key `url` holds DATABASE_URL
    sslMode: verify-full  # unless the URL has its own
    caSecret: ""  # its key `ca.crt` holds the authority. Without it, the image's public ones

nats:
  bundled: true
  image: nats:2.9.25-alpine
  replicas: 3
  maxMemoryStore: 1GB
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 2Gi}}
  persistence: {enabled: false, size: 1Gi, storageClass: ""}  # the facts are in memory either way
  external:
    urls: []  # tls://host:4222
    secret: ""  # a key for each service's name holds the password of the user joiner-<service>
    caSecret: ""

networkPolicy:
  enabled: true
  # Who may connect, as NetworkPolicy peers. `kubectl port-forward` always may.
  apiFrom:
    - podSelector: {}
  metricsFrom:
    - namespaceSelector: {}

serviceMonitor:
  enabled: false  # needs the Prometheus Operator
  interval: 30s
  labels: {}

observerRole: false  # the ClusterRole joiner-observer, for `joiner up --observe` from outside the cluster
