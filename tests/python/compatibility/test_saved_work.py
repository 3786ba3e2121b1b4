"""What each release saved still resumes. The cases of a framework are in its own folder."""

import os

import spmap
from saved_work import check_case, each_case


@each_case(needs=None)
def test_resumes(case, tmp_path):
    check_case(case, tmp_path)


def test_cached_takes_the_lock_of_release_1(tmp_path):
    """Or two releases would build one file at once."""

    def build():
        assert os.listdir(tmp_path) == [".spmap-0bd012195b33ebc3.lock"]
        return [1.0]

    assert spmap.cached(tmp_path / "größe.spmap", build)["x"][:].tolist() == [1]
