"""Every read model."""

from services.api import cost_hours, decisions, mentions, past_nodes

PROJECTIONS = (cost_hours.PROJECTION, decisions.PROJECTION, mentions.PROJECTION, past_nodes.PROJECTION)
