import sys

from mempalace_source_opencode.palace.access import open_file

from ..helpers.pipeline import collection, drawers, sync

READ_THEN_IMPORT = """
import sys
from mempalace_source_opencode.palace.access import open_file
print(open_file(sys.argv[1]).fetch([sys.argv[2], "absent"])[sys.argv[2]].text, "chromadb" in sys.modules)
readers = sys.modules["mempalace.backends._inproc_sqlite"]
from mempalace.backends import chroma
print(chroma.palace_db_lock is readers.palace_db_lock)
"""


def test_drawers_are_read_without_chroma_and_under_its_lock(home, store):
    store.talk("one", "two")
    sync()
    output = home.run(sys.executable, "-c", READ_THEN_IMPORT, home.palace, drawers()[0]["id"]).stdout
    assert output.split() == [">", "one", "two", "False", "True"]

    places = [("shop_api", "notes"), ("shop_api", "docs"), ("blog", "notes")]
    metadatas = [{"wing": wing, "room": room} for wing, room in places]
    collection().upsert(ids=[*"abc"], documents=[*"ABC"], metadatas=metadatas, embeddings=[[1.0] * 384] * 3)
    assert [row.text for row in open_file(str(home.palace)).others("shop_api", 5)] == ["A", "B"]
