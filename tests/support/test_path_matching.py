import pytest

from mempalace_source_opencode.model import Header
from mempalace_source_opencode.support.path_matching import belongs_to, fits, matches, spellings


def held_in(folder):
    return Header(id="ses_1", created=0, updated=0, directory=folder)


@pytest.mark.parametrize("space", ["\u00a0", "\u2009", "\u202f", "\u3000"])
def test_any_kind_of_space_matches_any_other(space):
    assert fits("Tax return 2026", f"tax{space}return*") and fits(f"Tax{space}return 2026", "tax return*")
    assert not fits("Tax-return", f"tax{space}return*")
    assert matches(held_in("/work/Client A/api"), f"client{space}a")
    assert matches(held_in(f"/work/Client{space}A/api"), "/work/client a")


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("/home/me/shop/", "/home/me/shop/api"),
        ("C:\\Work\\Shop", "c:/work/shop/api"),
        ("/mnt/c/Work/Shop", "C:\\Work\\Shop\\api"),
        ("\\\\wsl.localhost\\Ubuntu\\home\\me\\shop", "/home/me/shop/api"),
        ("\\\\wsl$\\Debian\\home\\me\\shop", "/home/me/shop/api"),
    ],
)
def test_a_folder_of_another_system_can_be_chosen_and_excluded(typed, recorded):
    def is_chosen(folder):
        return any(belongs_to(held_in(folder), spelling) for spelling in spellings(typed))

    assert is_chosen(recorded) and matches(held_in(recorded), typed)
    beside = recorded.replace("hop", "hops")
    assert not is_chosen(beside) and not matches(held_in(beside), typed)
