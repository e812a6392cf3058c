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
# Plans and replays change nothing, but they cost CPU.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-planner
rules:
  - apiGroups: [joiner.sh]
    resources: [plans]
    verbs: [create]
