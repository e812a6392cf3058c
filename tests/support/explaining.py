"""A `Fleet` with the provisioner on it too, whose log can be put into Postgres and asked about over REST."""

import asyncio
from types import SimpleNamespace

import sqlalchemy as sa
from msgspec.structs import replace

from services.api.projections import PROJECTIONS
from services.disruption.keeping import SETTLING
from services.provisioner.provisioning import Provisioner
from services.provisioner.settings import ProvisionerSettings
from shared.events.admission import Input
from shared.events.fold import Fold
from shared.events.log import Cursor
from tests.support.api import client_of, sources_of
from tests.support.fleets import replicas
from tests.support.problems import pods


def app(name="web", count=1, record=None, **spec):
    return replicas(pods(name, count, **spec), **record or {})


def pending(name="web", count=1, record=None, **spec):
    return [
        replace(each, phase="Pending", ready=False, unschedulable=True) for each in app(name, count, record, **spec)
    ]


def provisioner(fleet, sold_out=()):
    """A new one, as after a restart. Awaiting what is returned makes one pass."""
    reply = SimpleNamespace(catalog_digest="", catalog=fleet.catalog, sold_out=sold_out)
    fleet.cloud = SimpleNamespace(market=lambda _: asyncio.sleep(0, reply))
    return Provisioner(
        fleet, ProvisionerSettings.model_construct(ignore_dra_requests=fleet.settings.ignore_dra_requests)
    )._provision


async def review(fleet, search=True):
    """Disruption looks for moves, and then twice at why nodes stay."""
    await fleet.moves.buffers.refresh()
    if search:
        await fleet.moves.one_pass()
    await fleet.moves.keeping.one_pass()
    fleet.log.now += SETTLING
    await fleet.moves.keeping.one_pass()


class Desk:
    """One database and one app, for one fleet after another."""

    def __init__(self, database, leader):
        self._database, self._leader = database, leader
        self.client = client_of(None)

    async def show(self, fleet):
        log, tables = self._leader.log, [table for each in PROJECTIONS for table in each.tables]
        for table in ("events", "open_streams", "inputs", "projections", *tables):
            await self._database.execute(sa.text(f"DELETE FROM {table}"))
        inputs = [Input(content, digest) for digest, content in fleet.stored.items()]
        assert await log.append(self._leader.lease.writer, Cursor(), [(each, 0) for each in fleet.log.events], inputs)
        await (fold := Fold(log)).load()
        self.client._transport.app.state.sources = sources_of(
            self._database, fold, fleet.view, fleet.now, fleet.catalog
        )

    async def get(self, path, **query):
        return (await self.client.get(path, params=query)).raise_for_status().json()

    async def replay(self, decision):
        return (await self.client.post(f"decisions/{decision}/replay")).raise_for_status().json()
