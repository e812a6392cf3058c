# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kwoknodeclasses.karpenter.kwok.sh
spec:
  group: karpenter.kwok.sh
  scope: Cluster
  names:
    kind: KWOKNodeClass
    listKind: KWOKNodeClassList
    singular: kwoknodeclass
    plural: kwoknodeclasses
    shortNames:
    - kwoknc
    - kwokncs
    categories:
    - karpenter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: A KWOKNodeClass holds the settings of simulated nodes.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: How the nodes behave.
            type: object
            properties:
              nodeRegistrationDelay:
                description: The wait from launch until the Node appears.
                type: string
                pattern: ^(([0-9]+[smh])+)$
          status:
            description: A new class is Ready at once.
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
            default:
              conditions:
              - type: Ready
                status: 'True'
                reason: Ready
                message: ''
                lastTransitionTime: '2024-01-01T01:01:01Z'
          metadata:
            type: object
