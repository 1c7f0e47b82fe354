from mempalace.config import MempalaceConfig
from mempalace.hallways import compute_hallways_for_wing, list_hallways

from mempalace_source_opencode.palace.access import open_to_write
from mempalace_source_opencode.palace.hallways import build_hallways, rebuild_hallways, wings_due

from ..helpers.palace import fill
from ..helpers.pipeline import collection


def links(**options):
    return sorted((h["id"], h["label"]) for h in list_hallways(**options))


def test_they_are_those_that_mempalace_builds(home, back_end):
    fill(home.palace, "a", 3, entities="src/cart.py;cart.py;CartStore;OrderView")
    fill(home.palace, "b", 2, entities="cart.py;OrderView", room="other")
    fill(home.palace, "c", 2, entities="PostList;FeedView", wing="blog")
    build_hallways(str(home.palace), {"w": 5, "blog": 2})
    ours = links()
    (home.palace.parent / "hallways.json").unlink()
    for wing in ("w", "blog"):
        compute_hallways_for_wing(wing, collection())
    assert ours == links()
    assert len(ours) == 4


def test_a_build_waits_for_a_change_in_proportion_to_its_cost(home):
    palace = str(home.palace)
    fill(palace, "a", 2, entities="CartStore;OrderView")
    build_hallways(palace, {"w": 1000, "small": 10})
    assert wings_due(palace, {"w": 1000, "small": 10}) == []
    assert wings_due(palace, {"w": 1050, "small": 15}) == []
    assert wings_due(palace, {"w": 1050, "small": 30}) == ["small"]
    assert wings_due(palace, {"w": 1200, "small": 10}) == ["w"]


def test_they_follow_a_move_and_leave_those_of_a_palace_next_door(home):
    palace, other = str(home.palace), str(home.palace.with_name("other"))
    fill(other, "b", 2, entities="PostList;FeedView", wing="blog")
    compute_hallways_for_wing("blog", collection(other), config=MempalaceConfig(palace_path=other))
    rows = fill(palace, "a", 2, entities="CartStore;OrderView")
    build_hallways(palace, {"w": 2})
    open_to_write(palace).update([row._replace(metadata={"wing": "shop"}) for row in rows])
    build_hallways(palace, {"shop": 2})
    rebuild_hallways(palace)
    assert sorted(hallway["wing"] for hallway in list_hallways()) == ["blog", "shop"]
