# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpolicies.joiner.sh
spec:
  group: joiner.sh
  scope: Cluster
  names:
    kind: ClusterPolicy
    listKind: ClusterPolicyList
    singular: clusterpolicy
    plural: clusterpolicies
    shortNames:
    - joinerpolicy
    categories:
    - joiner
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Paused
      type: boolean
      jsonPath: .spec.paused
    - name: Max-Nodes
      type: integer
      jsonPath: .spec.cap.nodes
    - name: Max-CPU
      type: string
      jsonPath: .spec.cap.cpu
    - name: Max-USD-Per-Hour
      type: number
      jsonPath: .spec.cap.usdPerHour
    schema:
      openAPIV3Schema:
        description: The ClusterPolicy holds what Joiner must keep to across all NodePools.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: The rules.
            type: object
            properties:
              paused:
                description: Stops voluntary disruption, while scale-up goes on. `joiner pause` sets it.
                type: boolean
              maintenanceWindows:
                description: A reason for disruption that has windows may act only while one of them is open.
                type: array
                items:
                  type: object
                  properties:
                    schedule:
                      description: 'When it opens: five cron fields, or a form such as @daily.'
                      type: string
                    duration:
                      description: How long it stays open by the wall clock, in hours and minutes.
                      type: string
                      pattern: ^(([0-9]+[hm])+(0s)?)$
                    timeZone:
                      description: The IANA time zone of that clock, such as Europe/Berlin.
                      type: string
                      default: UTC
                    reasons:
                      description: 'The reasons that it is for. Unset: all.'
                      type: array
                      items:
                        type: string
                        enum:
                        - Drifted
                        - Empty
                        - Expired
                        - Underutilized
                        - Unhealthy
                      minItems: 1
                      x-kubernetes-list-type: set
                  required:
                  - schedule
                  - duration
                maxItems: 50
                x-kubernetes-list-type: atomic
              cap:
                description: The most that the nodes of all pools may add up to, those that are starting or terminating included.
                type: object
                properties:
                  nodes:
                    description: How many nodes.
                    type: integer
                    minimum: 0
                    maximum: 1000000000
                  cpu:
                    description: Their CPU capacity.
                    x-kubernetes-int-or-string: true
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^([0-9]{1,12}(\.[0-9]{1,3})?[mk]?)$
                    minimum: 0
                    maximum: 1000000000
                  usdPerHour:
                    description: Their price, in dollars an hour.
                    type: number
                    minimum: 0
                    maximum: 1000000000
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: self.metadata.name == 'default'
          message: there is one ClusterPolicy, named default
