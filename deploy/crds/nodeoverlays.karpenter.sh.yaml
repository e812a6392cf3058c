# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  scope: Cluster
  names:
    kind: NodeOverlay
    listKind: NodeOverlayList
    singular: nodeoverlay
    plural: nodeoverlays
    shortNames:
    - overlays
    categories:
    - karpenter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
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
    schema:
      openAPIV3Schema:
        description: A NodeOverlay changes the prices and extended resources that nodes are planned with.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: What it changes.
            type: object
            properties:
              requirements:
                description: 'The offerings that it changes, by their labels and their pool''s. Empty: all.'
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
                - rule: self.all(r, r.operator != 'NotIn' || (has(r.values) && size(r.values) > 0))
                  message: NotIn needs one or more values
              price:
                description: Replaces the price for an hour.
                type: string
                pattern: ^([0-9]+(\.[0-9]+)?)$
              priceAdjustment:
                description: Changes the cloud's price by a signed amount or percentage, such as +0.05 or -30%.
                type: string
                pattern: ^([+-][0-9]+(\.[0-9]+)?|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$
              capacity:
                description: Extended resources and hugepages that the nodes will have.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
                x-kubernetes-validations:
                - rule: self.all(name, !(name in ['cpu', 'memory', 'ephemeral-storage', 'pods']))
                  message: an overlay cannot set cpu, memory, ephemeral-storage, pods
              weight:
                description: The heaviest overlay that matches wins. Unset ranks last.
                type: integer
                format: int32
                minimum: 1
                maximum: 10000
            required:
            - requirements
            x-kubernetes-validations:
            - rule: '!has(self.price) || !has(self.priceAdjustment)'
              message: price and priceAdjustment exclude each other
          status:
            description: Whether it is in force.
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
          metadata:
            type: object
        required:
        - spec
