"""Recall inside the test's own process."""

import itertools
import time

from mempalace_source_opencode.live.ipc.messages import Recall
from mempalace_source_opencode.live.recall.recaller import Recaller
from mempalace_source_opencode.live.shared_palace import SharedPalace
from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.support.locations import Places

_MESSAGES = itertools.count()


class Memory:
    """What one worker would answer."""

    def __init__(self):
        self.places = Places.of()
        self.palace = SharedPalace(self.places.palace, graph_in_palace=True)
        self.recaller = Recaller(self.places, self.palace)

    def ask(self, prompt="", session=None, directory="/work/shop-api", settings=None, **more):
        number = next(_MESSAGES)
        more = {"message": f"msg_{number}", "deadline": time.time() * 1000 + 600_000, **more}
        ask = Recall(session or f"ses_asking{number}", directory, prompt=prompt, **more)
        return self.recaller.answer(ask, Settings(**settings or {}))

    def passages(self, prompt, session=None, **options):
        return self.ask(prompt, session, **options).text

    def briefing(self, session=None, **options):
        return self.ask("", session, **options).briefing


def add_drawer(collection, drawer_id, text, **metadata):
    collection.upsert(ids=[drawer_id], documents=[text], metadatas=[{"wing": "shop_api", **metadata}])
