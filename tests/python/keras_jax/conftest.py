import os

import pytest

os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_PLATFORMS"] = "cpu"  # No search for accelerators.
pytest.register_assert_rewrite("framework_support", "training_contract", "first_examples")
pytest.register_assert_rewrite("keras_checks", "keras_epoch_checks", "keras_process_checks")
