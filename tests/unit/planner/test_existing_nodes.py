"""Room on the nodes that run already or are on their way."""

import msgspec

from shared.model import names
from shared.model.taints import Taint
from tests.support.planning import (
    DEDICATED,
    bought,
    new_pods_by,
    planned,
)
from tests.support.problems import (
    daemon,
    node,
    pods,
    pool,
)


def test_running_nodes_come_first_then_those_in_flight_then_new_ones():
    nodes = (node("a-coming", 2, in_flight=True), node("running", 4, requested={"cpu": 3000}))
    assert planned(pods("web"), nodes=nodes).seated == {"running": ("default/web-0",)}
    result = planned(pods("web", 4), nodes=nodes)
    assert ({name: len(on) for name, on in result.seated.items()}, bought(result)) == (
        {"running": 1, "a-coming": 2},
        ["small"],
    )


def test_promised_pods_keep_their_node():
    picky, easy = pods("picky", nodeSelector={"disk": "ssd"}), pods("easy", cpu="2")
    ssd = node("a", 2, {"disk": "ssd"}, in_flight=True, promised={picky.shape.fingerprint: 1})
    assert planned(picky, easy, nodes=(ssd, node("b", 2))).seated == {"a": picky.pods, "b": easy.pods}


def test_room_is_kept_for_a_daemon_that_is_not_there_yet():
    agent = (daemon("agent"),)
    assert not planned(pods("web", cpu="4"), daemons=agent, nodes=(node("n"),)).seated
    started = node("n", 5, requested={"cpu": 1000}, daemons=("default/agent",))
    assert planned(pods("web", cpu="4"), daemons=agent, nodes=(started,)).seated


def test_an_existing_nodes_taint_needs_a_toleration():
    tainted = (node("n", taints=(msgspec.convert(DEDICATED, Taint),)),)
    result = planned(pods("db", tolerations=[DEDICATED]), pods("web"), nodes=tainted)
    assert (result.seated, bought(result)) == ({"n": ("default/db-0",)}, ["small"])


def test_a_pod_that_fits_a_node_in_flight_launches_nothing():
    result = planned(pods("web"), nodes=(node("coming", in_flight=True),))
    assert (result.seated, result.nodes) == ({"coming": ("default/web-0",)}, ())


def test_no_room_is_kept_for_a_daemon_whose_label_the_node_lacks():
    agent = daemon("agent", nodeSelector={"team": "x"})
    assert planned(pods("web", cpu="4"), daemons=(agent,), nodes=(node("n"),)).seated == {"n": ("default/web-0",)}


def test_a_doubtful_node_is_used_only_when_no_sound_pool_helps():
    doubtful = (node("stuck", in_flight=True, doubtful=True),)
    assert bought(planned(pods("web"), nodes=doubtful)) == ["small"]
    assert planned(pods("web"), nodes=doubtful, pools=[pool(troubled=True)]).seated == {"stuck": ("default/web-0",)}


def test_a_doubtful_node_takes_only_the_pods_that_it_was_bought_for():
    web = pods("web")
    stuck = node("stuck", in_flight=True, doubtful=True, promised={web.shape.fingerprint: 1})
    result = planned(web, pods("other"), nodes=(stuck,), pools=[pool(troubled=True)])
    assert (result.seated, bought(result)) == ({"stuck": ("default/web-0",)}, ["small"])


def test_a_doubtful_node_stays_a_last_resort_while_a_limit_is_shared_out_by_priority():
    urgent = pods("urgent", 2, cpu="2", priority=100, nodeSelector={names.NODEPOOL: "tight"})
    result = planned(
        urgent,
        pods("web"),
        pools=[pool("tight", limits={"cpu": 2}), pool("roomy")],
        nodes=(node("stuck", in_flight=True, doubtful=True),),
    )
    assert (result.seated, new_pods_by(result, names.NODEPOOL)) == ({}, {"tight": 1, "roomy": 1})
