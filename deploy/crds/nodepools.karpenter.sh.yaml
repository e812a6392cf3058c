# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodePool
    listKind: NodePoolList
    singular: nodepool
    plural: nodepools
    categories:
    - karpenter
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
    additionalPrinterColumns:
    - name: NodeClass
      type: string
      jsonPath: .spec.template.spec.nodeClassRef.name
    - name: Nodes
      type: string
      jsonPath: .status.nodes
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Weight
      type: integer
      jsonPath: .spec.weight
      priority: 1
    - name: CPU
      type: string
      jsonPath: .status.resources.cpu
      priority: 1
    - name: Memory
      type: string
      jsonPath: .status.resources.memory
      priority: 1
    schema:
      openAPIV3Schema:
        description: A NodePool says which nodes may be launched, and when they may be taken away.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: What the pool may do.
            type: object
            properties:
              template:
                description: What each of the pool's claims starts from.
                type: object
                properties:
                  spec:
                    description: The nodes that the pool may launch.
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
                        x-kubernetes-validations:
                        - rule: self.group == oldSelf.group
                          message: group is immutable
                        - rule: self.kind == oldSelf.kind
                          message: kind is immutable
                      requirements:
                        description: Constraints that every node's labels meet.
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
                              - rule: self in ['karpenter.sh/capacity-type'] || !self.find('^[^/]+').endsWith('karpenter.sh')
                                message: keys under karpenter.sh are restricted, except karpenter.sh/capacity-type
                              - rule: self != 'kubernetes.io/hostname'
                                message: 'kubernetes.io/hostname is restricted: it is set on each node automatically'
                              - rule: self in ['karpenter.k8s.aws/instance-category', 'karpenter.k8s.aws/instance-family',
                                  'karpenter.k8s.aws/instance-generation', 'karpenter.k8s.aws/instance-size', 'karpenter.k8s.aws/instance-cpu',
                                  'karpenter.k8s.aws/instance-cpu-manufacturer', 'karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz',
                                  'karpenter.k8s.aws/instance-memory', 'karpenter.k8s.aws/instance-hypervisor', 'karpenter.k8s.aws/instance-encryption-in-transit-supported',
                                  'karpenter.k8s.aws/instance-capability-flex', 'karpenter.k8s.aws/instance-tenancy', 'karpenter.k8s.aws/instance-local-nvme',
                                  'karpenter.k8s.aws/instance-ebs-bandwidth', 'karpenter.k8s.aws/instance-network-bandwidth',
                                  'karpenter.k8s.aws/nitro-sandbox', 'karpenter.k8s.aws/instance-gpu-name', 'karpenter.k8s.aws/instance-gpu-manufacturer',
                                  'karpenter.k8s.aws/instance-gpu-count', 'karpenter.k8s.aws/instance-gpu-memory', 'karpenter.k8s.aws/instance-accelerator-name',
                                  'karpenter.k8s.aws/instance-accelerator-manufacturer', 'karpenter.k8s.aws/instance-accelerator-count',
                                  'karpenter.k8s.aws/capacity-reservation-id', 'karpenter.k8s.aws/capacity-reservation-type',
                                  'karpenter.k8s.aws/capacity-reservation-interruptible', 'karpenter.k8s.aws/placement-group-id',
                                  'karpenter.k8s.aws/placement-group-partition', 'karpenter.k8s.aws/ec2nodeclass'] || !self.find('^[^/]+').endsWith('karpenter.k8s.aws')
                                message: keys under karpenter.k8s.aws are restricted, except karpenter.k8s.aws/instance-category,
                                  karpenter.k8s.aws/instance-family, karpenter.k8s.aws/instance-generation, karpenter.k8s.aws/instance-size,
                                  karpenter.k8s.aws/instance-cpu, karpenter.k8s.aws/instance-cpu-manufacturer, karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz,
                                  karpenter.k8s.aws/instance-memory, karpenter.k8s.aws/instance-hypervisor, karpenter.k8s.aws/instance-encryption-in-transit-supported,
                                  karpenter.k8s.aws/instance-capability-flex, karpenter.k8s.aws/instance-tenancy, karpenter.k8s.aws/instance-local-nvme,
                                  karpenter.k8s.aws/instance-ebs-bandwidth, karpenter.k8s.aws/instance-network-bandwidth,
                                  karpenter.k8s.aws/nitro-sandbox, karpenter.k8s.aws/instance-gpu-name, karpenter.k8s.aws/instance-gpu-manufacturer,
                                  karpenter.k8s.aws/instance-gpu-count, karpenter.k8s.aws/instance-gpu-memory, karpenter.k8s.aws/instance-accelerator-name,
                                  karpenter.k8s.aws/instance-accelerator-manufacturer, karpenter.k8s.aws/instance-accelerator-count,
                                  karpenter.k8s.aws/capacity-reservation-id, karpenter.k8s.aws/capacity-reservation-type,
                                  karpenter.k8s.aws/capacity-reservation-interruptible, karpenter.k8s.aws/placement-group-id,
                                  karpenter.k8s.aws/placement-group-partition, karpenter.k8s.aws/ec2nodeclass
                              - rule: self in ['karpenter.kwok.sh/instance-cpu', 'karpenter.kwok.sh/instance-family', 'karpenter.kwok.sh/instance-memory',
                                  'karpenter.kwok.sh/instance-size', 'karpenter.kwok.sh/kwoknodeclass'] || !self.find('^[^/]+').endsWith('karpenter.kwok.sh')
                                message: keys under karpenter.kwok.sh are restricted, except karpenter.kwok.sh/instance-cpu,
                                  karpenter.kwok.sh/instance-family, karpenter.kwok.sh/instance-memory, karpenter.kwok.sh/instance-size,
                                  karpenter.kwok.sh/kwoknodeclass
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
                        - rule: self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(r.values) && size(r.values)
                            == 1 && int(r.values[0]) >= 0))
                          message: Gt, Lt, Gte and Lte need exactly one integer, 0 or more
                        - rule: self.all(r, r.operator != 'In' || !has(r.minValues) || (has(r.values) && size(r.values) >=
                            r.minValues))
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
                        description: 'How long a drain may take before pods are deleted regardless of PDBs and do-not-disrupt.
                          Unset: no deadline.'
                        type: string
                        pattern: ^(([0-9]+[smh])+)$
                    required:
                    - nodeClassRef
                    - requirements
                  metadata:
                    description: Copied to each claim and node.
                    type: object
                    properties:
                      labels:
                        description: Labels that pods can select.
                        type: object
                        additionalProperties:
                          type: string
                          pattern: ^(([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?)$
                          maxLength: 63
                        maxProperties: 100
                        x-kubernetes-map-type: atomic
                        x-kubernetes-validations:
                        - rule: self.all(key, key in ['karpenter.sh/capacity-type'] || !key.find('^[^/]+').endsWith('karpenter.sh'))
                          message: keys under karpenter.sh are restricted, except karpenter.sh/capacity-type
                        - rule: self.all(key, key != 'kubernetes.io/hostname')
                          message: 'kubernetes.io/hostname is restricted: it is set on each node automatically'
                        - rule: self.all(key, key in ['karpenter.k8s.aws/instance-category', 'karpenter.k8s.aws/instance-family',
                            'karpenter.k8s.aws/instance-generation', 'karpenter.k8s.aws/instance-size', 'karpenter.k8s.aws/instance-cpu',
                            'karpenter.k8s.aws/instance-cpu-manufacturer', 'karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz',
                            'karpenter.k8s.aws/instance-memory', 'karpenter.k8s.aws/instance-hypervisor', 'karpenter.k8s.aws/instance-encryption-in-transit-supported',
                            'karpenter.k8s.aws/instance-capability-flex', 'karpenter.k8s.aws/instance-tenancy', 'karpenter.k8s.aws/instance-local-nvme',
                            'karpenter.k8s.aws/instance-ebs-bandwidth', 'karpenter.k8s.aws/instance-network-bandwidth', 'karpenter.k8s.aws/nitro-sandbox',
                            'karpenter.k8s.aws/instance-gpu-name', 'karpenter.k8s.aws/instance-gpu-manufacturer', 'karpenter.k8s.aws/instance-gpu-count',
                            'karpenter.k8s.aws/instance-gpu-memory', 'karpenter.k8s.aws/instance-accelerator-name', 'karpenter.k8s.aws/instance-accelerator-manufacturer',
                            'karpenter.k8s.aws/instance-accelerator-count', 'karpenter.k8s.aws/capacity-reservation-id', 'karpenter.k8s.aws/capacity-reservation-type',
                            'karpenter.k8s.aws/capacity-reservation-interruptible', 'karpenter.k8s.aws/placement-group-id',
                            'karpenter.k8s.aws/placement-group-partition', 'karpenter.k8s.aws/ec2nodeclass'] || !key.find('^[^/]+').endsWith('karpenter.k8s.aws'))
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
                      annotations:
                        description: Annotations of any kind.
                        type: object
                        additionalProperties:
                          type: string
                        x-kubernetes-map-type: granular
                required:
                - spec
              disruption:
                description: When nodes may be removed or replaced by choice.
                type: object
                properties:
                  consolidateAfter:
                    description: How long a node is left alone after a pod arrives or leaves, or Never.
                    type: string
                    pattern: ^(([0-9]+[smh])+|Never)$
                    default: 0s
                  consolidationPolicy:
                    description: Which nodes may be consolidated.
                    type: string
                    enum:
                    - Balanced
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    default: WhenEmptyOrUnderutilized
                  budgets:
                    description: Caps on how many nodes are disrupted at once. The lowest one in force holds.
                    type: array
                    items:
                      type: object
                      properties:
                        nodes:
                          description: A number of nodes, or a percentage of the pool, rounded up.
                          type: string
                          pattern: ^([0-9]+|([0-9]{1,2}|100)%)$
                          default: 10%
                        reasons:
                          description: 'The reasons that it limits. Unset: all.'
                          type: array
                          items:
                            type: string
                            enum:
                            - Drifted
                            - Empty
                            - Underutilized
                            - Unhealthy
                          maxItems: 50
                          x-kubernetes-list-type: set
                        schedule:
                          description: 'When it comes into force: five cron fields in UTC, or a form such as @daily. Unset:
                            always in force.'
                          type: string
                          pattern: ^(@yearly|@annually|@monthly|@weekly|@daily|@midnight|@hourly)|(.+\s){4}.+$
                        duration:
                          description: How long it then stays in force, in hours and minutes.
                          type: string
                          pattern: ^(([0-9]+[hm]|[0-9]+h[0-9]+m)(0s)?)$
                      required:
                      - nodes
                    x-kubernetes-list-type: atomic
                    maxItems: 50
                    default:
                    - nodes: 10%
                    x-kubernetes-validations:
                    - rule: self.all(b, has(b.schedule) == has(b.duration))
                      message: schedule and duration must be set together
                default:
                  consolidateAfter: 0s
              limits:
                description: Caps on the summed capacity of the pool's nodes. The key `nodes` counts them.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              weight:
                description: Heavier pools are tried first. Unset ranks last.
                type: integer
                format: int32
                minimum: 1
                maximum: 100
              replicas:
                description: Makes the pool static, with this many nodes.
                type: integer
                format: int64
                minimum: 0
            required:
            - template
            x-kubernetes-validations:
            - rule: has(self.replicas) == has(oldSelf.replicas)
              message: replicas cannot be added or removed later
            - rule: '!has(self.replicas) || !has(self.weight)'
              message: a pool with replicas cannot have a weight
            - rule: '!has(self.replicas) || !has(self.limits) || size(self.limits) == (''nodes'' in self.limits ? 1 : 0)'
              message: a pool with replicas can limit only nodes
          status:
            description: What the pool has now.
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
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)$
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
                  - reason
                  - message
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              resources:
                description: The summed capacity of launched nodes that are not on their way out.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
              nodes:
                description: How many such nodes there are.
                type: integer
                format: int64
                default: 0
              nodeClassObservedGeneration:
                description: The NodeClass generation that was last seen.
                type: integer
                format: int64
          metadata:
            type: object
        required:
        - spec
