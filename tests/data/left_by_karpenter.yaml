# An EC2NodeClass and one of its NodeClaims, written after the way that Karpenter v1.14 stores them.
# The ${names} stand for what exists in the test's own account.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: ${cluster}
  finalizers: [karpenter.k8s.aws/termination]
  annotations:
    karpenter.k8s.aws/ec2nodeclass-hash: "7213349018823450121"
    karpenter.k8s.aws/ec2nodeclass-hash-version: v5
spec:
  role: ${cluster}
  amiFamily: AL2023
  amiSelectorTerms: [{id: "${image}"}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: "${cluster}"}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: "${cluster}"}}]
  metadataOptions: {httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 1, httpTokens: required}
  kubelet: {maxPods: 58}
  userData: |
    #!/bin/bash
    echo ready
status:
  instanceProfile: ${cluster}_15263850527553549191
  subnets: [{id: "${subnet}", zone: us-east-1a, zoneID: use1-az6}]
  securityGroups: [{id: "${group}", name: "${cluster}"}]
  amis:
    - id: ${image}
      name: amazon-eks-node-al2023-x86_64-standard-1.33-v20260801
      requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
  conditions:
    - {type: ValidationSucceeded, reason: ValidationSucceeded, <<: &held {status: "True", message: "", observedGeneration: 1, lastTransitionTime: "2026-08-02T09:00:00Z"}}
    - {type: AMIsReady, reason: AMIsReady, <<: *held}
    - {type: SubnetsReady, reason: SubnetsReady, <<: *held}
    - {type: SecurityGroupsReady, reason: SecurityGroupsReady, <<: *held}
    - {type: InstanceProfileReady, reason: InstanceProfileReady, <<: *held}
    - {type: CapacityReservationsReady, reason: CapacityReservationsReady, <<: *held}
    - {type: PlacementGroupReady, reason: PlacementGroupReady, <<: *held}
    - {type: Ready, reason: Ready, <<: *held}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: ${cluster}-x7k2p
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/capacity-type: on-demand
    karpenter.k8s.aws/ec2nodeclass: ${cluster}
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: m5.xlarge
    topology.kubernetes.io/zone: us-east-1a
  annotations:
    karpenter.k8s.aws/ec2nodeclass-hash: "7213349018823450121"
    karpenter.k8s.aws/ec2nodeclass-hash-version: v5
    karpenter.k8s.aws/instance-profile-name: ${cluster}_15263850527553549191
    karpenter.k8s.aws/tagged: "true"
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: "${cluster}"}
  requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
  expireAfter: 720h
status:
  providerID: aws:///us-east-1a/i-0123456789abcdef0
  imageID: ${image}
  conditions:
    - {type: Launched, reason: Launched, status: "True", message: "", lastTransitionTime: "2026-08-02T09:01:00Z"}
