"""How conversations are cut and placed."""

import shutil

from mempalace.convo_miner import detect_convo_room
from mempalace.miner import detect_hall
from tokenizers import Tokenizer

from mempalace_source_opencode.model import Block, Exchange, Header, Transcript
from mempalace_source_opencode.models import download
from mempalace_source_opencode.palace.cutting import Cutter
from mempalace_source_opencode.palace.drawers import Deletions, cut

from ..helpers.pipeline import drawers, having, paragraphs, sync


def test_no_text_is_beyond_the_drawer_or_the_model(home, store):
    home.configure(host={"chunk_size": 600})
    reply = "漢字の文章です" * 200 + "\n\n" + "한국어문장" * 200 + "\n\n" + "a.b(c);" * 300 + "x" * 2000
    store.talk("Explain.", reply)
    sync()
    tokenizer = Tokenizer.from_file(str(download.EMBEDDER.folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    for drawer in drawers():
        assert len(drawer["text"]) <= 600
        assert len(tokenizer.encode(drawer["text"]).ids) <= 256
    assert having("> Explain.\n\n漢字")


def test_room_and_hall_are_the_miners(home, store):
    store.talk("We decided on a trade-off and chose this approach.", "I feel happy about the alternative.")
    sync()
    (drawer,) = drawers()
    assert (drawer["room"], drawer["hall"]) == (
        detect_convo_room(drawer["text"]),
        detect_hall(drawer["text"]),
    )
    assert drawer["room"] != "general"


def test_a_template_is_stored_once_in_each_project_and_outlives_its_first_user(home, store):
    template = paragraphs("rule", 3)
    sessions = [store.talk(f"{template}\n\nTask {n}.", f"answer{n}") for n in range(3)]
    store.talk(template, "elsewhere", directory="/work/blog")
    sync()
    assert sorted(drawer["wing"] for drawer in having("rule000")) == ["blog", "shop_api"]
    assert all(having(f"Task {n}.") and having(f"answer{n}") for n in range(3))
    store.undo(sessions[0], store.messages(sessions[0])[0])
    assert sync().embedded == 0
    (kept,) = [drawer for drawer in having("rule000") if drawer["wing"] == "shop_api"]
    assert (kept["session_id"], kept["title"]) == (sessions[1], "A talk")


def wing_of(word):
    return having(word)[0]["wing"]


def test_wings_are_distinct_valid_and_lasting(home, store):
    folders = ["/a/my-app", "/b/my_app", "/c/b/My App", "/x/c++ (old)..", "/"]
    for number, folder in enumerate(folders):
        store.talk(f"word{number}", "ok", directory=folder, project="global" if folder == "/" else None)
    store.talk("windows1", "ok", directory="C:\\Notes", project="global")
    store.talk("windows2", "ok", directory="c:/notes/", project="global")
    sync(limit=1)
    sync()
    wings = [wing_of(f"word{number}") for number in range(5)]
    assert wings[:2] + wings[3:] == ["my_app", "b_my_app", "c_old", "opencode"]
    assert wings[2].startswith("my_app_")
    assert wing_of("windows1") == wing_of("windows2") == "notes"

    shutil.rmtree(home.state)
    store.clock -= 10**9
    store.talk("older", "ok", directory="/z/my-app")
    store.db.execute("UPDATE project SET worktree = '/moved/renamed' WHERE worktree = '/b/my_app'")
    sync()
    assert [wing_of(word) for word in ("word0", "word1", "older")] == ["my_app", "b_my_app", "z_my_app"]


def test_the_projects_file_and_the_settings_name_wings_and_move_what_is_filed(home, store):
    project = home.path / "shop"
    project.mkdir()
    store.talk("one", "two", directory=project)
    sync()
    (project / "mempalace.yaml").write_bytes(b"\xef\xbb\xbfwing: 2024\r\n")
    assert (sync().embedded, wing_of("one")) == (0, "2024")
    (project / "mempalace.yaml").write_text("wing: [")
    assert "mempalace.yaml" in sync(code=3).errors[0]
    shutil.rmtree(project)
    sync()
    assert wing_of("one") == "2024"
    home.configure(wings={"~/SHOP": "clients"})
    assert (sync().embedded, wing_of("one")) == (0, "clients")


def test_the_wing_option_lasts(home, store):
    session = store.talk("one", "two")
    sync(wing="chosen")
    shutil.rmtree(home.state)
    store.turn(session, "three", "four")
    sync()
    assert {drawer["wing"] for drawer in drawers()} == {"chosen"}
    home.cli("sync", "--wing", "")
    assert {drawer["wing"] for drawer in home.drawers()} == {"shop_api"}


def test_two_repositories_at_one_path_get_two_wings_but_a_new_remote_keeps_its_wing(store):
    store.talk("client a", "ok", directory="/workspace", project="a")
    sync()
    sync(sessions=[store.talk("client b", "ok", directory="/workspace", project="b")])
    wings = [wing_of("client a"), wing_of("client b")]
    assert wings[0] == "workspace" != wings[1]
    store.db.execute(
        "UPDATE session SET project_id = ? WHERE project_id = 'b'", [store.project("c", "/workspace")]
    )
    sync(sessions=[store.talk("with a remote", "ok", directory="/workspace", project="c")])
    assert wing_of("with a remote") == wings[1]


def test_a_deleted_passage_within_a_deleted_drawer_brings_back_none_of_it():
    """As when a fork has the turn's prompt without its reply."""

    def drawers_of(*blocks, deleted=()):
        transcript = Transcript(Header("ses_1", 0, 0), [], [Exchange("key", 0, 0, "", blocks=list(blocks))])
        found = cut(transcript, Cutter(800), "project", gone := Deletions(deleted))
        return [drawer.id for drawer in found if drawer.id not in gone]

    prompt, reply = Block("user", "Which door code?"), Block("assistant", "The usual one.")
    assert drawers_of(prompt, reply, deleted=drawers_of(prompt) + drawers_of(prompt, reply)) == []
