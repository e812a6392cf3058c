# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: CapacityBuffer
    listKind: CapacityBufferList
    singular: capacitybuffer
    plural: capacitybuffers
    shortNames:
    - cb
    categories:
    - autoscaling
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Strategy
      type: string
      jsonPath: .spec.provisioningStrategy
    - name: PodTemplate
      type: string
      jsonPath: .status.podTemplateRef.name
    - name: Replicas
      type: integer
      jsonPath: .status.replicas
    - name: ConditionsType
      type: string
      jsonPath: .status.conditions[*].type
    - name: ConditionsStatus
      type: string
      jsonPath: .status.conditions[*].status
    - name: ConditionsReason
      type: string
      jsonPath: .status.conditions[*].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A CapacityBuffer keeps room for pods that do not exist yet.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: The shape of the pods, and how many.
            type: object
            properties:
              provisioningStrategy:
                description: Every value keeps running nodes.
                type: string
                default: buffer.x-k8s.io/active-capacity
              podTemplateRef:
                description: The PodTemplate that gives the shape.
                type: object
                properties:
                  name:
                    description: Its name, in the buffer's namespace.
                    type: string
                    minLength: 1
                required:
                - name
              scalableRef:
                description: The workload whose template gives the shape.
                type: object
                properties:
                  kind:
                    description: Deployment, StatefulSet or ReplicaSet.
                    type: string
                    minLength: 1
                  name:
                    description: Its name, in the buffer's namespace.
                    type: string
                    minLength: 1
                  apiGroup:
                    description: 'Unset: apps.'
                    type: string
                required:
                - kind
                - name
              replicas:
                description: How many pods to keep room for.
                type: integer
                format: int32
                minimum: 0
              percentage:
                description: The same, as a share of the workload's replicas. The larger of the two holds.
                type: integer
                format: int32
                minimum: 0
              limits:
                description: The most that the pods may request together. Alone, it is filled.
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$
            x-kubernetes-validations:
            - rule: '!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)'
              message: a podTemplateRef needs replicas or limits
            - rule: '!has(self.podTemplateRef) || !has(self.scalableRef)'
              message: podTemplateRef and scalableRef exclude each other
          status:
            description: What came of it.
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
              replicas:
                description: How many pods it stands for.
                type: integer
                format: int32
              podTemplateRef:
                description: The PodTemplate that was found.
                type: object
                properties:
                  name:
                    description: Its name, in the buffer's namespace.
                    type: string
                    minLength: 1
                required:
                - name
              podTemplateGeneration:
                description: That template's generation.
                type: integer
                format: int64
              provisioningStrategy:
                description: As in the spec.
                type: string
          metadata:
            type: object
        required:
        - spec
