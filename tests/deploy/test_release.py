"""The services, run as the chart runs them."""

import os
import shutil
import subprocess

import asyncpg
import httpx
import nats
import pytest

from services.cli.run import SERVICES
from services.cli.stack.local import install_crds
from shared.model.buffers import CapacityBuffer
from shared.model.crds import crd_manifests
from shared.runtime.bus import connect_options
from shared.runtime.settings import BusAccess
from tests.support import manifests
from tests.support.autoscaling import Team, name_of
from tests.support.aws_fleet import TYPE, AwsWorld, ec2_node_class
from tests.support.aws_kubelets import instances_of, kubelets
from tests.support.chart import CHART, EVERYTHING, NAMESPACE, of_kind, render, slow
from tests.support.stack import in_own_loop
from tests.support.waiting import eventually


def environment(release, service):
    return release.supervisor.processes[release.pod_of[service]].command.env


def bus_options(release, service):
    env = environment(release, service)
    access = BusAccess(**{name: env[name.upper()] for name in BusAccess.model_fields})
    return connect_options(env["NATS_URL"], service, access) | {"allow_reconnect": False}


async def may(options, *, publish=None, subscribe=None):
    errors = []

    async def note(error):
        errors.append(str(error))

    bus = await nats.connect(**options, error_cb=note)
    await (bus.publish(publish, b"no request") if publish else bus.subscribe(subscribe))
    for _ in range(2):  # the first ping may overtake what is buffered
        await bus.flush(30)
    await bus.close()
    assert all("permissions violation" in each for each in errors), errors
    return not errors


async def check_store_rights(release):
    options = {service: bus_options(release, service) for service in SERVICES}

    async def who_may(**act):
        return {service for service in SERVICES if await may(options[service], **act)}

    assert await who_may(publish="cloud.launch") == {"nodeclaim-lifecycle"}
    assert await who_may(publish="cloud.terminate") == {"nodeclaim-lifecycle", "termination"}
    assert await who_may(subscribe="cloud.launch") == {"cloud-gateway"}
    assert await who_may(subscribe="_INBOX.termination.>") == {"termination"}
    assert await who_may(publish="facts.0_0.core.nodes.forged") == {"watcher"}
    assert await who_may(publish="$JS.API.STREAM.UPDATE.FACTS_0_0") == {"watcher"}
    assert await who_may(publish="$JS.FC.FACTS_0_0.consumer.id") == set(SERVICES)
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(**options["api"] | {"user": None, "password": None})

    env = environment(release, "api")
    with pytest.raises(asyncpg.InvalidAuthorizationSpecificationError, match="no encryption"):
        await asyncpg.connect(env["DATABASE_URL"], password=env["PGPASSWORD"], ssl=False)


def hand_the_watchers_stream_to_a_standby(release):
    release.add_pod("standby-watcher", of_kind(render(), "Deployment")["watcher"])
    release.wait_until_ready()
    leader, standby = (release.supervisor.processes[name] for name in (release.pod_of["watcher"], "standby-watcher"))
    release.supervisor.stop([leader])
    eventually(lambda: "carrying on the facts stream" in standby.log_path.read_text())


def scale_out_drain_and_in(release):
    kube = release.kube
    web, batch = (Team(release, name).scale(1) for name in ("web", "batch"))
    (first,) = web.wait_until_running(1).nodes()
    kube.delete("Node", name_of(first))
    batch.wait_until_running(1).scale(0)
    eventually(lambda: not (kube.get("Node", name_of(first)) or batch.claims() or batch.nodes()))
    web.wait_until_running(1)
    assert not any(pod["spec"].get("nodeName") for pod in kube.list("Pod", NAMESPACE))


def use_the_gates(kube):
    static = manifests.node_pool("static", node_class="static", replicas=1)
    overlay = {"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "discount"}}
    overlay["spec"] = {"requirements": [], "priceAdjustment": "-10%"}
    buffer = {"apiVersion": CapacityBuffer.API_VERSION, "kind": "CapacityBuffer", "metadata": {"name": "spare"}}
    buffer["spec"] = {"podTemplateRef": {"name": "missing"}, "replicas": 1}
    kube.apply(manifests.node_class("static"), static, overlay, buffer)
    eventually(lambda: kube.names("Node"))
    eventually(lambda: all("status" in each for each in kube.list("NodeOverlay") + kube.list("CapacityBuffer")))
    kube.patch("NodePool", "static", {"spec": {"replicas": 0}})
    eventually(lambda: not kube.names("NodeClaim"))


def add_replicas_that_take_the_stores_for_external(release):
    ports, password = release.kubelet.ports, release.kubelet.secret("joiner-postgres")["password"]
    url = f"postgresql://joiner:{password}@localhost:{ports['joiner-postgres-0'][5432]}/joiner"
    metadata = {"name": "database", "namespace": NAMESPACE}
    release.kube.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"url": url}})
    urls = [f"tls://localhost:{ports[f'joiner-nats-{each}'][4222]}" for each in range(3)]
    objects = render(
        **EVERYTHING,
        postgres={"bundled": False, "external": {"secret": "database", "caSecret": "joiner-postgres"}},
        nats={"bundled": False, "external": {"urls": urls, "secret": "joiner-nats", "caSecret": "joiner-nats"}},
    )
    release.add_pod("external-termination", of_kind(objects, "Deployment")["termination"])
    release.wait_until_ready()


def ask(release, path):
    token = release.kube.token_with("me", "joiner-viewer")
    url = f"http://127.0.0.1:{environment(release, 'api')['API_PORT']}/api/v1/{path}"
    return httpx.get(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30)


def back_up_and_restore(release):
    """By the manual's commands."""
    postgres = release.supervisor.processes["joiner-postgres-0"].command
    options = dict(word.split("=") for word in postgres.argv[2:])
    env = {"PGHOST": options["--unix_socket_directories"], "PGPORT": options["--port"], "PGUSER": "joiner"}

    def run(program, *words, given=None):
        return subprocess.check_output([program, *words], env=env | {"PATH": release.path}, input=given)

    known, dump = ask(release, "decisions").json()["items"], run("pg_dump", "-Fc", "joiner")
    release.supervisor.stop(services := [release.supervisor.processes[name] for name in release.pod_of.values()])
    run("psql", "-c", "DROP OWNED BY joiner")
    run("pg_restore", "-d", "joiner", "--single-transaction", given=dump)
    for each in services:
        each.start()
    release.wait_until_ready()
    assert (
        {each["id"] for each in ask(release, "decisions?limit=100").json()["items"]}
        >= {each["id"] for each in known}
        != set()
    )


def test_it_scales_out_and_in_with_the_rights_that_the_chart_gives(release):
    release.install()
    hand_the_watchers_stream_to_a_standby(release)
    scale_out_drain_and_in(release)
    assert ask(release, "decisions").json()["items"]
    assert not release.refusals()
    in_own_loop(check_store_rights(release))


@slow
def test_with_every_gate_through_the_loss_of_each_store_an_upgrade_and_an_uninstall(release):
    kube = release.kube
    theirs = crd_manifests()[0]
    theirs["spec"]["versions"][0]["additionalPrinterColumns"].pop()
    theirs = kube.apply(theirs)
    release.install(**EVERYTHING)
    for name in ("joiner-nats-0", "joiner-nats-1", "joiner-nats-2", "joiner-postgres-0"):
        release.supervisor.stop([process := release.supervisor.processes[name]])
        shutil.rmtree(release.files / name / "var/lib/nats/jetstream", ignore_errors=True)  # it has no disk
        process.start()
        release.wait_until_ready()
    use_the_gates(kube)
    scale_out_drain_and_in(release)
    assert not release.refusals()

    back_up_and_restore(release)
    add_replicas_that_take_the_stores_for_external(release)

    secrets = [release.kubelet.secret(name) for name in ("joiner-nats", "joiner-postgres")]
    release.helm("upgrade", "joiner", CHART, values=EVERYTHING | {"settings": {"LOG_LEVEL": "debug"}})
    assert secrets == [release.kubelet.secret(name) for name in ("joiner-nats", "joiner-postgres")]
    definitions = kube.names("CustomResourceDefinition")
    release.helm("uninstall", "joiner")
    assert kube.names("CustomResourceDefinition") == definitions
    assert not any("deletionTimestamp" in each["metadata"] for each in kube.list("CustomResourceDefinition"))
    assert kube.get("CustomResourceDefinition", name_of(theirs))["spec"] == theirs["spec"]
    assert kube.names("NodePool") == {"static", "web", "batch"}
    release.helm("install", "joiner", CHART)


@slow
def test_in_observe_mode_it_advises_with_reads_alone(release):
    release.plane.wait_until_ready()
    install_crds(release.supervisor, os.environ | {"KUBECONFIG": str(release.plane.kubeconfig)})
    release.install(observe=True, nats={"replicas": 1}, settings={"ADVICE_INTERVAL": "1s"})
    release.kube.apply(manifests.node_class(), manifests.node_pool(), manifests.deployment("web", 2))
    eventually(lambda: ask(release, "advice").json().get("unschedulable"))
    assert not release.kube.names("NodeClaim")
    assert not release.refusals()


@slow
def test_on_aws_it_launches_and_terminates_an_instance_of_moto(release, account):
    kube, keys = release.kube, {name: value for name, value in account.env.items() if name.startswith("AWS_")}
    metadata = {"name": "keys", "namespace": NAMESPACE}
    kube.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys})
    aws = {"clusterName": account.cluster, "region": keys["AWS_REGION"], "interruptionQueue": account.queue}
    release.install(cloudProvider="aws", aws=aws | {"credentialsSecret": "keys"})
    wanted = [manifests.requirement(TYPE, "m5.large")]
    pool = manifests.node_pool(requirements=wanted, template={"nodeClassRef": AwsWorld.class_ref})
    kube.apply(ec2_node_class(account), pool, manifests.deployment("web"))
    with kubelets(account, kube):
        eventually(kube.running_pods, timeout=150)
        kube.scale("web", 0)
        eventually(lambda: not (instances_of(account) or kube.names("NodeClaim")))
    kube.delete("EC2NodeClass", "default")
    eventually(lambda: not kube.names("EC2NodeClass"))
    assert not release.refusals()
