"""The mirror knows exactly how the stream differs from it."""

import random

import pytest

from services.watcher.mirror import Mirror


def test_a_standby_keeps_nothing_of_objects_that_came_and_went():
    mirror = Mirror()
    for uid in map(str, range(100)):
        mirror.put("pods", uid, b"a pod")
        mirror.drop("pods", uid)
    assert (len(mirror), mirror.differences) == (0, 0)


@pytest.mark.parametrize("seed", range(20))
def test_only_what_differs_is_published_even_if_it_changes_during_a_batch(seed):
    dice, mirror, cluster, stream, batch = random.Random(seed), Mirror(), {}, {}, iter(())

    def store(held, uid, body):
        held[uid] = body
        if not body:
            del held[uid]

    def publish(_, uid, body):
        assert body == cluster.get(uid, b"") != stream.get(uid, b"")
        store(stream, uid, body)

    for _ in range(300):
        uid, body = dice.choice("wxyz"), dice.choice([b"", b"A", b"B"])
        match dice.choices(["change", "hear", "take", "publish", "start over"], [8, 3, 2, 6, 1])[0]:
            case "change":
                mirror.put("pods", uid, body) if body else mirror.drop("pods", uid)
                store(cluster, uid, body)
            case "hear":
                mirror.note_published("pods", uid, body)
                store(stream, uid, body)
            case "take":
                batch = mirror.take_unpublished()
            case "publish" if fact := next(batch, None):
                publish(*fact)
            case "start over":
                mirror.start_over()
                stream.clear()
        assert mirror.differences == sum(cluster.get(each) != stream.get(each) for each in "wxyz")
        assert mirror.published_uids()["pods"] == stream.keys()
    for fact in mirror.take_unpublished():
        publish(*fact)
    assert stream == cluster
