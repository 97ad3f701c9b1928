"""Keras 2 if TF_USE_LEGACY_KERAS is set, and otherwise Keras 3."""

import importlib
import os

keras = importlib.import_module("tf_keras" if "TF_USE_LEGACY_KERAS" in os.environ else "keras")
