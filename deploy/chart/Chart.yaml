apiVersion: v2
name: joiner
description: A Kubernetes node autoscaler that reads Karpenter's NodePools and explains its decisions
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
