"""The cloud's catalog, and what is sold out."""

from dataclasses import dataclass, replace

import structlog

from shared.events.admission import Input
from shared.model.catalog import Catalog, OfferingKey
from shared.runtime.cloud import CloudClient, CloudError

logger = structlog.get_logger()


@dataclass(frozen=True)
class Market:
    digest: str
    catalog: Catalog
    catalog_input: Input
    sold_out: tuple[OfferingKey, ...]


class MarketReader:
    def __init__(self, cloud: CloudClient) -> None:
        self._cloud = cloud
        self.latest: Market | None = None

    async def read(self) -> Market | None:
        """Read before each plan, so that a shortage which failed the last launch is known."""
        known = self.latest
        try:
            reply = await self._cloud.market(known.digest if known else "")
        except CloudError as error:
            logger.warning("cannot read the catalog", error=str(error))
            return known
        if reply.catalog:
            self.latest = Market(reply.catalog_digest, reply.catalog, Input.of(reply.catalog), reply.sold_out)
        elif known:
            self.latest = replace(known, sold_out=reply.sold_out)
        return self.latest
