import pytest

pytest.register_assert_rewrite("framework_support")


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    from framework_support import make_mixed

    return make_mixed(tmp_path_factory.mktemp("mixed") / "mixed.spmap")


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    from framework_support import make_labelled

    return make_labelled(tmp_path_factory.mktemp("labelled") / "labelled.spmap")
