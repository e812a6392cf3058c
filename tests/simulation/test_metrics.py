"""Karpenter's counters, gauges and Events over a drift roll and a scale-in."""

import asyncio

from services.cloud_gateway.simulated.faults import LAUNCH_ERROR
from shared.model.repair import ACCELERATORS_READY
from tests.simulation.scene import POOL, stage
from tests.simulation.sick_nodes import one_node, report
from tests.support.metrics import samples, scrape, total


def test_a_roll_and_a_scale_in_are_counted_and_leave_no_series_behind():
    async def plot(world, scene):
        before = await scrape()
        scene.pool(cpu_limit=20)
        scene.deploy("web", 2)
        await asyncio.sleep(20)
        waiting = await scrape()
        for name in ("unbound", "unstarted", "provisioning_unbound", "provisioning_unstarted"):
            assert len(samples(waiting, f"karpenter_pods_{name}_time_seconds", namespace="default")) == 2
        assert total(waiting, "karpenter_pods_state", phase="Pending", scheduled="false") == 2

        await asyncio.sleep(200)
        running = await scrape()
        assert not samples(running, "karpenter_pods_unstarted_time_seconds")
        assert total(running, "karpenter_pods_state", nodepool=POOL, ready="true", instance_type="c2") == 2
        assert total(running, "karpenter_nodepools_limit", nodepool=POOL, resource_type="cpu") == 20
        assert total(running, "karpenter_nodepools_usage", nodepool=POOL, resource_type="cpu") == 4
        assert total(running, "karpenter_nodes_total_pod_requests", managed="true", resource_type="cpu") == 3
        assert total(running, "karpenter_nodepools_allowed_disruptions", reason="Drifted") == 1
        assert total(running, "operator_nodeclaim_status_condition_count", type="Initialized", status="True") == 2

        scene.drift()
        await asyncio.sleep(900)
        scene.scale("web", 0)
        await asyncio.sleep(400)
        after = await scrape()

        def rise(name, **labels):
            return total(after, name, **labels) - total(before, name, **labels)

        assert rise("karpenter_nodeclaims_created_total", reason="provisioned", nodepool=POOL) == 2
        assert rise("karpenter_nodeclaims_created_total", reason="drifted", nodepool=POOL) == 2
        assert rise("karpenter_nodeclaims_disrupted_total", reason="drifted", termination_mode="graceful") == 2
        policy = "when_empty_or_underutilized"
        assert rise("karpenter_nodeclaims_disrupted_total", reason="empty", consolidation_policy=policy) == 2
        assert rise("karpenter_pods_disruption_initiated_total") == 2
        assert rise("karpenter_pods_drained_total", reason="Drifted") == 2
        assert rise("karpenter_voluntary_disruption_decisions_total", decision="replace", reason="drifted") == 2
        assert rise("karpenter_nodes_created_total", nodepool=POOL) == 4
        assert rise("karpenter_nodes_termination_duration_seconds_count", nodepool=POOL) == 4
        assert rise("karpenter_nodeclaims_termination_duration_seconds_count", nodepool=POOL) == 4
        assert rise("karpenter_pods_startup_duration_seconds_count") == 4
        assert rise("operator_nodeclaim_status_condition_transitions_total", type="Initialized", status="True") == 4
        for gone in ("karpenter_pods_state", "karpenter_nodes_allocatable", "operator_node_status_condition_count"):
            assert not samples(after, gone)
        assert len(scene.notices("DisruptionWaitingReadiness")) == 2
        assert len(scene.notices("Initialized")) == 4

    stage(plot)


def test_a_reboot_and_a_replacement_are_counted():
    async def plot(world, scene):
        node, before = await one_node(world, scene, node_repair=True), await scrape()
        scene.edit_pool(disruption={"consolidateAfter": "Never"})
        report(world, node, ACCELERATORS_READY, "False")
        await asyncio.sleep(15 * 60)
        report(world, node, ACCELERATORS_READY, "True")
        report(world, node, "KernelReady", "False")
        await asyncio.sleep(40 * 60)
        after = await scrape()

        for name, labels in {
            "karpenter_nodes_reboots_total": {},
            "karpenter_nodes_reboot_duration_seconds_count": {},
            "karpenter_nodeclaims_unhealthy_disrupted_total": {"condition": "kernel_ready", "nodepool": POOL},
        }.items():
            assert total(after, name, **labels) - total(before, name, **labels) == 1, name

    stage(plot)


def test_a_failed_roll_and_a_pod_without_its_volume_are_counted():
    async def plot(world, scene):
        await one_node(world, scene)
        before = await scrape()
        world.server.patch("kwoknodeclasses", "default", {"metadata": {"annotations": {LAUNCH_ERROR: "no quota"}}})
        scene.drift()
        scene.deploy("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}], cpu="1")
        scene.deploy("huge", cpu="99")
        await asyncio.sleep(5 * 60)
        after, name = await scrape(), "karpenter_voluntary_disruption_drift_backoffs_total"
        assert total(after, name, nodepool=POOL) - total(before, name, nodepool=POOL) == 1
        assert [total(after, f"karpenter_scheduler_{each}_pods_count") for each in ("ignored", "unschedulable")] == [
            1,
            2,
        ]
        scene.scale("db", 0)
        scene.scale("huge", 0)

    stage(plot)
