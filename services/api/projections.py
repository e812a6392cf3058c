"""Every read model."""

from services.api import decisions, mentions, past_nodes

PROJECTIONS = (decisions.PROJECTION, mentions.PROJECTION, past_nodes.PROJECTION)
