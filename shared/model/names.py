"""Labels, annotations and taints that Kubernetes, Karpenter's API and Joiner give a meaning."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"
EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"
POD_TEMPLATE_HASH = "pod-template-hash"

NODEPOOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
REGISTERED = "karpenter.sh/registered"
INITIALIZED = "karpenter.sh/initialized"
DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints"

RESERVED, SPOT, ON_DEMAND = CAPACITY_TYPES = ("reserved", "spot", "on-demand")

# Labels that only repeat another: deprecated ones, and the EBS driver's.
LABEL_ALIASES = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "topology.ebs.csi.aws.com/zone": ZONE,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
}

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_REPAIR = "karpenter.sh/do-not-repair"
DISRUPTION_COST = "karpenter.sh/disruption-cost"
POD_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
OUR_DELETION_COST = "joiner.sh/pod-deletion-cost"  # on a pod: a copy of the value, if it was we who wrote it
NODEPOOL_HASH = "karpenter.sh/nodepool-hash"
NODEPOOL_HASH_VERSION = "karpenter.sh/nodepool-hash-version"
TERMINATION_TIMESTAMP = "karpenter.sh/nodeclaim-termination-timestamp"
PRICE_OVERLAY_APPLIED = "karpenter.sh/price-overlay-applied"
CAPACITY_OVERLAY_APPLIED = "karpenter.sh/capacity-overlay-applied"
MIN_VALUES_RELAXED = "karpenter.sh/nodeclaim-min-values-relaxed"
REQUESTED_DRA_DRIVERS = "karpenter.sh/requested-dra-drivers"
DECISION = "joiner.sh/decision"  # on a NodeClaim: the decision that made it
OPENS_WITH = "joiner.sh/opens-with"  # on a new Node that we keep cordoned until the others of that decision are up
DRAIN_STARTED = "joiner.sh/drain-started"  # on a deleted NodeClaim
PROVIDER_DRIFT = "joiner.sh/provider-drift"  # on a NodeClaim, kept by cloud-gateway: `Reason: message`
POOL_BUDGETS = "joiner.sh/pool-budgets"  # on a NodeClaim, in case its pool is deleted
SURGED_HASH = "joiner.sh/surged-hash"  # on a pod: the pod-template-hash that it had
SURGE_DEADLINE = "joiner.sh/surge-deadline"  # and when it gets it back
PAUSED = "joiner.sh/paused"  # on a NodePool
MAINTENANCE_WINDOWS = "joiner.sh/maintenance-windows"  # likewise

TERMINATION_FINALIZER = "karpenter.sh/termination"
UNREGISTERED_TAINT_KEY = "karpenter.sh/unregistered"
DISRUPTED_TAINT_KEY = "karpenter.sh/disrupted"
