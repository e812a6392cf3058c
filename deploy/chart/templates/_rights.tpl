{{/*
What each service asks of Kubernetes, as lines of "group resources verbs", with "core" for the nameless group.
An edit is a patch, and a get after a conflict. The `finalizers` are for clusters that check who sets an owner.
*/}}

{{- define "joiner.rights.watcher" }}
core namespaces,nodes,persistentvolumeclaims,persistentvolumes,pods,services list,watch
apps daemonsets,deployments list,watch
policy poddisruptionbudgets list,watch
storage.k8s.io csinodes,storageclasses,volumeattachments list,watch
coordination.k8s.io leases list,watch
karpenter.sh nodeclaims,nodepools list,watch
joiner.sh clusterpolicies list,watch
{{- if eq .cloudProvider "aws" }}
karpenter.k8s.aws ec2nodeclasses list,watch
{{- else }}
karpenter.kwok.sh kwoknodeclasses list,watch
{{- end }}
{{- if or .schedulerConfig .featureGates.CapacityBuffer }}
apps replicasets,statefulsets list,watch
{{- end }}
{{- if .schedulerConfig }}
core replicationcontrollers list,watch
{{- end }}
{{- if .featureGates.CapacityBuffer }}
autoscaling.x-k8s.io capacitybuffers list,watch
core podtemplates list,watch
{{- end }}
{{- if .featureGates.NodeOverlay }}
karpenter.sh nodeoverlays list,watch
{{- end }}
{{- if and .featureGates.PredictionEnabled (eq .predictionSource "vpa") }}
autoscaling.k8s.io verticalpodautoscalers list,watch
{{- end }}
{{- if not .ignoreDraRequests }}
resource.k8s.io deviceclasses,resourceclaims,resourceclaimtemplates,resourceslices list,watch
{{- end }}
{{- end }}

{{- define "joiner.rights.provisioner" }}
core events create
karpenter.sh nodeclaims get,create,delete
karpenter.sh nodepools/finalizers update
{{- if .featureGates.StaticCapacity }}
karpenter.sh nodepools get
karpenter.sh nodepools/status patch
{{- end }}
{{- if .featureGates.CapacityBuffer }}
autoscaling.x-k8s.io capacitybuffers get
autoscaling.x-k8s.io capacitybuffers/status patch
{{- end }}
{{- end }}

{{- define "joiner.rights.nodeclaim-lifecycle" }}
{{- if .observe }}
karpenter.sh nodeclaims get
{{- else }}
core events create
core nodes get,patch,delete
karpenter.sh nodeclaims get,list,patch,delete
karpenter.sh nodeclaims/finalizers update
karpenter.sh nodepools get,patch
karpenter.sh nodeclaims/status,nodepools/status patch
{{- if .featureGates.NodeOverlay }}
karpenter.sh nodeoverlays get
karpenter.sh nodeoverlays/status patch
{{- end }}
{{- end }}
{{- end }}

{{- define "joiner.rights.disruption" }}
{{- if not .observe }}
core events create
core nodes get,patch
core pods list
karpenter.sh nodeclaims get,patch,delete
karpenter.sh nodepools get
karpenter.sh nodeclaims/status,nodepools/status patch
{{- if .featureGates.PodDeletionCostManagement }}
core pods get,patch
{{- end }}
{{- end }}
{{- end }}

{{- define "joiner.rights.termination" }}
core events,pods/eviction create
core nodes get,patch,delete
core pods get,list,delete
apps deployments get
karpenter.sh nodeclaims get,patch,delete
karpenter.sh nodeclaims/status patch
karpenter.sh nodepools get
{{- if .surge }}
core pods patch
apps replicasets get
apps replicasets/finalizers update
{{- end }}
{{- end }}

{{- define "joiner.rights.cloud-gateway" }}
{{- if eq .cloudProvider "aws" }}
karpenter.k8s.aws ec2nodeclasses get,list
karpenter.sh nodeclaims list
{{- if not .observe }}
core events create
core nodes get,patch
karpenter.k8s.aws ec2nodeclasses,ec2nodeclasses/status patch
{{- end }}
{{- else }}
karpenter.kwok.sh kwoknodeclasses get
{{- if not .observe }}
core nodes get,create,delete
core nodes/status patch
{{- if not .simulated.externalKubelet }}
core pods get,delete
core pods/status patch
{{- end }}
{{- if not .ignoreDraRequests }}
resource.k8s.io resourceslices create
{{- end }}
{{- end }}
{{- end }}
{{- if not .observe }}
karpenter.sh nodeclaims get,patch,delete
{{- end }}
{{- end }}

{{- define "joiner.rights.api" }}
authentication.k8s.io tokenreviews create
authorization.k8s.io subjectaccessreviews create
{{- end }}

{{/* Turns such lines into a role's rules. */}}
{{- define "joiner.rules" }}
{{- range splitList "\n" . | compact | uniq }}
{{- $words := splitList " " . }}
  - apiGroups: [{{ first $words | trimPrefix "core" | quote }}]
    resources: {{ index $words 1 | splitList "," | toJson }}
    verbs: {{ last $words | splitList "," | toJson }}
{{- else }} []
{{- end }}
{{- end }}
