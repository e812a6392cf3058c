"""Every read model."""

from services.api import decisions, past_nodes

PROJECTIONS = (decisions.PROJECTION, past_nodes.PROJECTION)
