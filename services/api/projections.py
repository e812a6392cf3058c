"""Every read model."""

from services.api import decisions

PROJECTIONS = (decisions.PROJECTION,)
