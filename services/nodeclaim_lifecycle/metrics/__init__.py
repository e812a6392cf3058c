"""Karpenter's metrics of the cluster's state. They are here since this leader sees every object and every event."""
