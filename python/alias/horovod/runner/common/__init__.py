"""The parts of Horovod's launcher that its tests import."""
