# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodeClaim
    listKind: NodeClaimList
    singular: nodeclaim
    plural: nodeclaims
    categories:
    - karpenter
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
    - name: Capacity
      type: string
      jsonPath: .metadata.labels.karpenter\.sh/capacity-type
    - name: Zone
      type: string
      jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
    - name: Node
      type: string
      jsonPath: .status.nodeName
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: ImageID
      type: string
      jsonPath: .status.imageID
      priority: 1
    - name: ID
      type: string
      jsonPath: .status.providerID
      priority: 1
    - name: NodePool
      type: string
      jsonPath: .metadata.labels.karpenter\.sh/nodepool
      priority: 1
    - name: NodeClass
      type: string
      jsonPath: .spec.nodeClassRef.name
      priority: 1
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
      priority: 1
    schema:
      openAPIV3Schema:
        description: A NodeClaim asks for one node, and follows it until its instance is gone.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: The node that is asked for. It cannot be changed.
            type: object
            properties:
              nodeClassRef:
                description: The NodeClass that holds the provider's settings.
                type: object
                properties:
                  group:
                    description: Its API group, without a version.
                    type: string
                    minLength: 1
                    pattern: ^([^/]*)$
                  kind:
                    description: Its kind.
                    type: string
                    minLength: 1
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
                required:
                - group
                - kind
                - name
              requirements:
                description: Constraints that the node's labels meet.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      description: The label that is constrained.
                      type: string
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$
                      maxLength: 316
                      x-kubernetes-validations:
                      - rule: self in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool'] || !self.find('^[^/]+').endsWith('karpenter.sh')
                        message: keys under karpenter.sh are restricted, except karpenter.sh/capacity-type, karpenter.sh/nodepool
                      - rule: self != 'kubernetes.io/hostname'
                        message: 'kubernetes.io/hostname is restricted: it is set on each node automatically'
                      - rule: self in ['karpenter.k8s.aws/instance-category', 'karpenter.k8s.aws/instance-family', 'karpenter.k8s.aws/instance-generation',
                          'karpenter.k8s.aws/instance-size', 'karpenter.k8s.aws/instance-cpu', 'karpenter.k8s.aws/instance-cpu-manufacturer',
                          'karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz', 'karpenter.k8s.aws/instance-memory',
                          'karpenter.k8s.aws/instance-hypervisor', 'karpenter.k8s.aws/instance-encryption-in-transit-supported',
                          'karpenter.k8s.aws/instance-capability-flex', 'karpenter.k8s.aws/instance-tenancy', 'karpenter.k8s.aws/instance-local-nvme',
                          'karpenter.k8s.aws/instance-ebs-bandwidth', 'karpenter.k8s.aws/instance-network-bandwidth', 'karpenter.k8s.aws/nitro-sandbox',
                          'karpenter.k8s.aws/instance-gpu-name', 'karpenter.k8s.aws/instance-gpu-manufacturer', 'karpenter.k8s.aws/instance-gpu-count',
                          'karpenter.k8s.aws/instance-gpu-memory', 'karpenter.k8s.aws/instance-accelerator-name', 'karpenter.k8s.aws/instance-accelerator-manufacturer',
                          'karpenter.k8s.aws/instance-accelerator-count', 'karpenter.k8s.aws/capacity-reservation-id', 'karpenter.k8s.aws/capacity-reservation-type',
                          'karpenter.k8s.aws/capacity-reservation-interruptible', 'karpenter.k8s.aws/placement-group-id',
                          'karpenter.k8s.aws/placement-group-partition', 'karpenter.k8s.aws/ec2nodeclass'] || !self.find('^[^/]+').endsWith('karpenter.k8s.aws')
                        message: keys under karpenter.k8s.aws are restricted, except karpenter.k8s.aws/instance-category,
                          karpenter.k8s.aws/instance-family, karpenter.k8s.aws/instance-generation, karpenter.k8s.aws/instance-size,
                          karpenter.k8s.aws/instance-cpu, karpenter.k8s.aws/instance-cpu-manufacturer, karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz,
                          karpenter.k8s.aws/instance-memory, karpenter.k8s.aws/instance-hypervisor, karpenter.k8s.aws/instance-encryption-in-transit-supported,
                          karpenter.k8s.aws/instance-capability-flex, karpenter.k8s.aws/instance-tenancy, karpenter.k8s.aws/instance-local-nvme,
                          karpenter.k8s.aws/instance-ebs-bandwidth, karpenter.k8s.aws/instance-network-bandwidth, karpenter.k8s.aws/nitro-sandbox,
                          karpenter.k8s.aws/instance-gpu-name, karpenter.k8s.aws/instance-gpu-manufacturer, karpenter.k8s.aws/instance-gpu-count,
                          karpenter.k8s.aws/instance-gpu-memory, karpenter.k8s.aws/instance-accelerator-name, karpenter.k8s.aws/instance-accelerator-manufacturer,
                          karpenter.k8s.aws/instance-accelerator-count, karpenter.k8s.aws/capacity-reservation-id, karpenter.k8s.aws/capacity-reservation-type,
                          karpenter.k8s.aws/capacity-reservation-interruptible, karpenter.k8s.aws/placement-group-id, karpenter.k8s.aws/placement-group-partition,
                          karpenter.k8s.aws/ec2nodeclass
                      - rule: self in ['karpenter.kwok.sh/instance-cpu', 'karpenter.kwok.sh/instance-family', 'karpenter.kwok.sh/instance-memory',
                          'karpenter.kwok.sh/instance-size', 'karpenter.kwok.sh/kwoknodeclass'] || !self.find('^[^/]+').endsWith('karpenter.kwok.sh')
                        message: keys under karpenter.kwok.sh are restricted, except karpenter.kwok.sh/instance-cpu, karpenter.kwok.sh/instance-family,
                          karpenter.kwok.sh/instance-memory, karpenter.kwok.sh/instance-size, karpenter.kwok.sh/kwoknodeclass
                    operator:
                      description: How the label relates to the values.
                      type: string
                      enum:
                      - DoesNotExist
                      - Exists
                      - Gt
                      - Gte
                      - In
                      - Lt
                      - Lte
                      - NotIn
                    values:
                      description: One or more for In. One integer for Gt, Lt, Gte and Lte.
                      type: array
                      items:
                        type: string
                      x-kubernetes-list-type: atomic
                    minValues:
                      description: The fewest values that a launch must be free to choose from.
                      type: integer
                      minimum: 1
                      maximum: 50
                  required:
                  - key
                  - operator
                x-kubernetes-list-type: atomic
                maxItems: 100
                x-kubernetes-validations:
                - rule: self.all(r, r.operator != 'In' || (has(r.values) && size(r.values) > 0))
                  message: In needs one or more values
                - rule: self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(r.values) && size(r.values) == 1 &&
                    int(r.values[0]) >= 0))
                  message: Gt, Lt, Gte and Lte need exactly one integer, 0 or more
                - rule: self.all(r, r.operator != 'In' || !has(r.minValues) || (has(r.values) && size(r.values) >= r.minValues))
                  message: In needs at least as many values as minValues
              taints:
                description: Taints that pods must tolerate.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      description: What tolerations match.
                      type: string
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      description: Leave it out rather than empty.
                      type: string
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$
                    timeAdded:
                      description: When the taint was put on.
                      type: string
                      format: date-time
                  required:
                  - key
                  - effect
                x-kubernetes-list-type: atomic
              startupTaints:
                description: Taints that another agent removes, so pods need not tolerate them.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      description: What tolerations match.
                      type: string
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      description: Leave it out rather than empty.
                      type: string
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$
                    timeAdded:
                      description: When the taint was put on.
                      type: string
                      format: date-time
                  required:
                  - key
                  - effect
                x-kubernetes-list-type: atomic
              expireAfter:
                description: How long a node may live, from its claim's creation, or Never.
                type: string
                pattern: ^(([0-9]+[smh])+|Never)$
                default: 720h
              terminationGracePeriod:
                description: 'How long a drain may take before pods are deleted regardless of PDBs and do-not-disrupt. Unset:
                  no deadline.'
                type: string
                pattern: ^(([0-9]+[smh])+)$
              resources:
                description: The room that is needed.
                type: object
                properties:
                  requests:
                    description: The least that must fit.
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
            required:
            - nodeClassRef
            - requirements
            x-kubernetes-validations:
            - rule: self == oldSelf
              message: spec is immutable
          status:
            description: What came of the claim.
            type: object
            properties:
              conditions:
                description: What is known of the object's state.
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)$
                      maxLength: 316
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, as one CamelCase word.
                      type: string
                      pattern: ^(([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)?)$
                      maxLength: 1024
                    message:
                      description: Why, for people.
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The object's generation when this was written.
                      type: integer
                      format: int64
                      minimum: 0
                  required:
                  - type
                  - status
                  - lastTransitionTime
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              providerID:
                description: The instance, as the provider names it.
                type: string
              imageID:
                description: The image that the instance runs.
                type: string
              nodeName:
                description: The Node, once it has registered.
                type: string
              capacity:
                description: The node's resources, as estimated at launch.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              allocatable:
                description: The part of them that pods can use.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              lastPodEventTime:
                description: When a pod last arrived or left.
                type: string
                format: date-time
          metadata:
            type: object
        required:
        - spec
