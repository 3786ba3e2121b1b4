import os

import pytest

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ["NO_GCE_CHECK"] = "true"
pytest.register_assert_rewrite("keras_checks", "framework_support", "first_examples")


@pytest.fixture(scope="session", autouse=True)
def two_devices():
    """For MirroredStrategy. It must be set before TensorFlow first runs anything."""
    import tensorflow as tf

    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    from framework_support import make_mixed

    return make_mixed(tmp_path_factory.mktemp("mixed") / "mixed.spmap")


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    from framework_support import make_labelled

    return make_labelled(tmp_path_factory.mktemp("labelled") / "labelled.spmap")
