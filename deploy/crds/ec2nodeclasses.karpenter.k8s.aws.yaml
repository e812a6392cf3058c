# Generated from shared/model. To regenerate: python deploy/crds/generate.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  scope: Cluster
  names:
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    singular: ec2nodeclass
    plural: ec2nodeclasses
    shortNames:
    - ec2nc
    - ec2ncs
    categories:
    - karpenter
  versions:
  - name: v1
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
    - name: Role
      type: string
      jsonPath: .spec.role
      priority: 1
    schema:
      openAPIV3Schema:
        description: An EC2NodeClass holds the AWS settings of nodes.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          spec:
            description: How instances are launched.
            type: object
            properties:
              subnetSelectorTerms:
                description: Selects subnets. One term must match, with all its fields.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                      pattern: ^(subnet-[0-9a-z]+)$
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                      maxProperties: 20
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag's key and value cannot be empty
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: has(self.id) || has(self.tags)
                    message: a term needs id or tags
                  - rule: '!has(self.id) || !(has(self.tags))'
                    message: id must stand alone in its term
                minItems: 1
                maxItems: 30
              securityGroupSelectorTerms:
                description: Selects security groups. One term must match, with all its fields.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                      pattern: ^(sg-[0-9a-z]+)$
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                      maxProperties: 20
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag's key and value cannot be empty
                    name:
                      description: Its name.
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: has(self.id) || has(self.tags) || has(self.name)
                    message: a term needs id or tags or name
                  - rule: '!has(self.id) || !(has(self.tags) || has(self.name))'
                    message: id must stand alone in its term
                  - rule: '!has(self.name) || !(has(self.id) || has(self.tags))'
                    message: name must stand alone in its term
                minItems: 1
                maxItems: 30
              amiSelectorTerms:
                description: Selects images. One term must match, with all its fields.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                      pattern: ^(ami-[0-9a-z]+)$
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                      maxProperties: 20
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag's key and value cannot be empty
                    name:
                      description: Its name, in which * stands for any text.
                      type: string
                    alias:
                      description: family@version, such as al2023@latest. The families are al2, al2023, bottlerocket, windows2019,
                        windows2022, windows2025.
                      type: string
                      maxLength: 30
                      x-kubernetes-validations:
                      - rule: self.matches('^(al2|al2023|bottlerocket|windows2019|windows2022|windows2025)@.+$')
                        message: an alias is family@version, with one of al2, al2023, bottlerocket, windows2019, windows2022,
                          windows2025
                      - rule: '!self.startsWith(''windows'') || self.endsWith(''@latest'')'
                        message: a Windows alias has only the version latest
                    owner:
                      description: An account ID, self, amazon or aws-marketplace. With a name, unset means self and amazon.
                      type: string
                    ssmParameter:
                      description: An SSM parameter that holds its ID.
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: has(self.id) || has(self.tags) || has(self.name) || has(self.alias) || has(self.ssmParameter)
                    message: a term needs id or tags or name or alias or ssmParameter
                  - rule: '!has(self.id) || !(has(self.tags) || has(self.name) || has(self.alias) || has(self.owner) || has(self.ssmParameter))'
                    message: id must stand alone in its term
                  - rule: '!has(self.alias) || !(has(self.id) || has(self.tags) || has(self.name) || has(self.owner) || has(self.ssmParameter))'
                    message: alias must stand alone in its term
                minItems: 1
                maxItems: 30
                x-kubernetes-validations:
                - rule: size(self) == 1 || !self.exists(term, has(term.alias))
                  message: an alias must be the only term
              capacityReservationSelectorTerms:
                description: Selects reservations. One term must match, with all its fields.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                      pattern: ^(cr-[0-9a-z]+)$
                    tags:
                      description: Tags that it must have. The value * stands for any.
                      type: object
                      additionalProperties:
                        type: string
                      minProperties: 1
                      maxProperties: 20
                      x-kubernetes-validations:
                      - rule: self.all(key, key != '' && self[key] != '')
                        message: a tag's key and value cannot be empty
                    ownerID:
                      description: The account that owns it.
                      type: string
                      pattern: ^([0-9]{12})$
                    instanceMatchCriteria:
                      description: Whether instances have to ask for it.
                      type: string
                      enum:
                      - open
                      - targeted
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: has(self.id) || has(self.tags) || has(self.instanceMatchCriteria)
                    message: a term needs id or tags or instanceMatchCriteria
                  - rule: '!has(self.id) || !(has(self.tags) || has(self.ownerID) || has(self.instanceMatchCriteria))'
                    message: id must stand alone in its term
                minItems: 0
                maxItems: 30
              amiFamily:
                description: 'Decides the format of the user data and the default disks. Unset: the alias''s.'
                type: string
                enum:
                - AL2
                - AL2023
                - Bottlerocket
                - Custom
                - Windows2019
                - Windows2022
                - Windows2025
              role:
                description: The IAM role of the nodes. An instance profile is made for it.
                type: string
                minLength: 1
              instanceProfile:
                description: An instance profile of your own, in place of role.
                type: string
                minLength: 1
              userData:
                description: Merged with what makes the node join, except for the family Custom.
                type: string
              tags:
                description: Put on instances, volumes, network interfaces and launch templates.
                type: object
                additionalProperties:
                  type: string
                x-kubernetes-validations:
                - rule: self.all(key, !(key in ['', 'eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim',
                    'karpenter.k8s.aws/ec2nodeclass']) && !key.startsWith('kubernetes.io/cluster'))
                  message: a key cannot be empty, start with kubernetes.io/cluster, or be one of eks:eks-cluster-name, karpenter.sh/nodepool,
                    karpenter.sh/nodeclaim, karpenter.k8s.aws/ec2nodeclass
              kubelet:
                description: Kubelet settings. The class's status says whether they can be used.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              blockDeviceMappings:
                description: 'The disks. Unset: those of the AMI family.'
                type: array
                items:
                  type: object
                  properties:
                    deviceName:
                      description: Such as /dev/xvda.
                      type: string
                    ebs:
                      description: The volume.
                      type: object
                      properties:
                        volumeSize:
                          description: In Gi, G, Ti or T. It is rounded up to whole GiB.
                          type: string
                          pattern: ^([1-9][0-9]{0,4}Gi?|[1-9][0-9]?Ti?)$
                        volumeType:
                          description: Its EBS type.
                          type: string
                          enum:
                          - gp2
                          - gp3
                          - io1
                          - io2
                          - sc1
                          - st1
                          - standard
                        iops:
                          description: Operations per second, for io1, io2 and gp3.
                          type: integer
                        throughput:
                          description: MiB per second, for gp3.
                          type: integer
                        encrypted:
                          description: Whether it is encrypted.
                          type: boolean
                        kmsKeyID:
                          description: The key to encrypt it with.
                          type: string
                        snapshotID:
                          description: The snapshot that it starts from.
                          type: string
                        volumeInitializationRate:
                          description: MiB per second at which the snapshot is loaded.
                          type: integer
                          minimum: 100
                          maximum: 300
                        deleteOnTermination:
                          description: Whether it goes with its instance.
                          type: boolean
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: has(self.volumeSize) || has(self.snapshotID)
                        message: a volume needs volumeSize or snapshotID
                      - rule: '!has(self.volumeInitializationRate) || (has(self.snapshotID) && self.snapshotID != '''')'
                        message: volumeInitializationRate needs snapshotID
                    rootVolume:
                      description: Marks the disk that holds the kubelet's files.
                      type: boolean
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 50
                x-kubernetes-validations:
                - rule: size(self.filter(d, has(d.rootVolume) && d.rootVolume)) <= 1
                  message: at most one disk is the rootVolume
              instanceStorePolicy:
                description: RAID0 joins the local disks, and keeps the kubelet's files there.
                type: string
                enum:
                - RAID0
              metadataOptions:
                description: How the instance metadata service answers.
                type: object
                properties:
                  httpEndpoint:
                    description: Whether it answers at all.
                    type: string
                    enum:
                    - disabled
                    - enabled
                    default: enabled
                  httpProtocolIPv6:
                    description: Whether it answers over IPv6.
                    type: string
                    enum:
                    - disabled
                    - enabled
                    default: disabled
                  httpPutResponseHopLimit:
                    description: 1 keeps out pods that are not on the host's network.
                    type: integer
                    minimum: 1
                    maximum: 64
                    default: 1
                  httpTokens:
                    description: Whether callers need a session token.
                    type: string
                    enum:
                    - optional
                    - required
                    default: required
                x-kubernetes-preserve-unknown-fields: true
                default:
                  httpEndpoint: enabled
                  httpProtocolIPv6: disabled
                  httpPutResponseHopLimit: 1
                  httpTokens: required
              detailedMonitoring:
                description: Whether CloudWatch gets figures every minute.
                type: boolean
              associatePublicIPAddress:
                description: 'Unset: as the subnet says.'
                type: boolean
              ipPrefixCount:
                description: Address prefixes for the first network interface.
                type: integer
                minimum: 0
                maximum: 2147483647
              context:
                description: Passed on to CreateFleet.
                type: string
              placementGroupSelector:
                description: The placement group to launch in.
                type: object
                properties:
                  id:
                    description: Its ID.
                    type: string
                    pattern: ^(pg-[0-9a-z]+)$
                  name:
                    description: Its name.
                    type: string
                    minLength: 1
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: has(self.id) != has(self.name)
                  message: give either id or name
              networkInterfaces:
                description: The network interfaces at launch.
                type: array
                items:
                  type: object
                  properties:
                    networkCardIndex:
                      description: Its card.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    deviceIndex:
                      description: Its place on the card.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    interfaceType:
                      description: An efa-only interface has no addresses.
                      type: string
                      enum:
                      - efa-only
                      - interface
                  required:
                  - networkCardIndex
                  - deviceIndex
                  - interfaceType
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 150
                x-kubernetes-validations:
                - rule: size(self) == 0 || self.exists(n, n.networkCardIndex == 0 && n.deviceIndex == 0 && n.interfaceType
                    == 'interface')
                  message: device 0 of card 0 must be listed, with the type interface
                - rule: self.all(n, self.exists_one(m, m.networkCardIndex == n.networkCardIndex && (m.deviceIndex == n.deviceIndex
                    || (m.interfaceType == 'efa-only' && n.interfaceType == 'efa-only'))))
                  message: a card has each device once, and at most one that is efa-only
              connectionTracking:
                description: Seconds after which an idle connection is forgotten. Nitro types only.
                type: object
                properties:
                  tcpEstablishedTimeout:
                    description: For TCP.
                    type: integer
                    minimum: 60
                    maximum: 432000
                  udpStreamTimeout:
                    description: For UDP with several exchanges.
                    type: integer
                    minimum: 60
                    maximum: 180
                  udpTimeout:
                    description: For other UDP.
                    type: integer
                    minimum: 30
                    maximum: 60
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) || has(self.udpTimeout)
                  message: give at least one timeout
              cpuOptions:
                description: Processor settings.
                type: object
                properties:
                  nestedVirtualization:
                    description: Whether the node can run VMs.
                    type: string
                    enum:
                    - disabled
                    - enabled
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
            required:
            - amiSelectorTerms
            - securityGroupSelectorTerms
            - subnetSelectorTerms
            x-kubernetes-validations:
            - rule: has(self.role) != has(self.instanceProfile)
              message: give either role or instanceProfile
            - rule: has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))
              message: without an alias, give amiFamily
            - rule: '!has(self.amiFamily) || self.amiFamily == ''Custom'' || self.amiSelectorTerms.all(term, !has(term.alias)
                || (self.amiFamily == ''AL2'' && term.alias.startsWith(''al2@'')) || (self.amiFamily == ''AL2023'' && term.alias.startsWith(''al2023@''))
                || (self.amiFamily == ''Bottlerocket'' && term.alias.startsWith(''bottlerocket@'')) || (self.amiFamily ==
                ''Windows2019'' && term.alias.startsWith(''windows2019@'')) || (self.amiFamily == ''Windows2022'' && term.alias.startsWith(''windows2022@''))
                || (self.amiFamily == ''Windows2025'' && term.alias.startsWith(''windows2025@'')))'
              message: amiFamily must be the alias's family, or Custom
          status:
            description: What the selectors found.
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
              subnets:
                description: The subnets.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    zone:
                      description: Its zone's name.
                      type: string
                    zoneID:
                      description: Its zone's ID.
                      type: string
                  required:
                  - id
                  - zone
              securityGroups:
                description: The security groups.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    name:
                      description: Its name.
                      type: string
                  required:
                  - id
              amis:
                description: The images. An instance type takes the first that it can run.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    requirements:
                      description: The instance types that can run it.
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            description: A label.
                            type: string
                          operator:
                            description: How it relates to the values.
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
                            description: Its values.
                            type: array
                            items:
                              type: string
                          minValues:
                            description: Not used.
                            type: integer
                        required:
                        - key
                        - operator
                    name:
                      description: Its name.
                      type: string
                    deprecated:
                      description: Whether its owner has deprecated it.
                      type: boolean
                  required:
                  - id
                  - requirements
              capacityReservations:
                description: The capacity reservations.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: Its ID.
                      type: string
                    availabilityZone:
                      description: Its zone.
                      type: string
                    instanceType:
                      description: The type that it holds.
                      type: string
                    instanceMatchCriteria:
                      description: Whether instances have to ask for it.
                      type: string
                      enum:
                      - open
                      - targeted
                    ownerID:
                      description: The account that owns it.
                      type: string
                    endTime:
                      description: When it ends.
                      type: string
                      format: date-time
                    interruptible:
                      description: Whether its owner may take it back.
                      type: boolean
                    reservationType:
                      description: Its kind.
                      type: string
                      enum:
                      - capacity-block
                      - default
                      default: default
                    state:
                      description: An expiring one takes no new instances.
                      type: string
                      enum:
                      - active
                      - expiring
                      default: active
                  required:
                  - id
                  - availabilityZone
                  - instanceType
                  - instanceMatchCriteria
                  - ownerID
              instanceProfile:
                description: The instance profile that new nodes get.
                type: string
          metadata:
            type: object
