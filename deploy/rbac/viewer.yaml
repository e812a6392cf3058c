# For people and tools that use Joiner's REST API. Bind with a ClusterRoleBinding.
# These resources exist only in RBAC: `api` asks Kubernetes about them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-viewer
rules:
  - apiGroups: [joiner.sh]
    resources: [reports]
    verbs: [get]
---
# POST /api/v1/plan changes nothing, but it costs CPU.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-planner
rules:
  - apiGroups: [joiner.sh]
    resources: [plans]
    verbs: [create]
