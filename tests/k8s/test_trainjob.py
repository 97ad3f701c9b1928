"""Jobs in the pods of a TrainJob with the MPI policy, and the manifests of k8s/trainer/."""

import os

import pytest
import yaml

from tests.k8s.pods import ROOT, TRAIN
from tests.k8s.trainer_pods import TrainerPods
from tests.support.cluster_files import GUEST
from tests.support.launches import shell

HOSTS = ["j-node-0-0"] * 2 + ["j-node-0-1"] * 2 + ["j-launcher-0-0"] * 2


@pytest.mark.cluster
@pytest.mark.full
def test_a_launcher_whose_name_does_not_resolve_trains_with_late_nodes(make_cluster, image):
    lines = TrainerPods(make_cluster, image).run(["hvdrun", "python3", "-c", TRAIN])
    assert lines == [f"{host} 3.0 -1.0 None" for host in HOSTS]


@pytest.mark.cluster
def test_late_nodes_of_an_ordinary_user_keep_their_own_variables(make_cluster):
    pods = TrainerPods(make_cluster, {"PATH": os.defpath, "IMAGE": "node"}, user=GUEST)
    pods.env["IMAGE"] = "launcher"
    lines = pods.run(["hvdrun", *shell("echo $(hostname) $(id -un) $IMAGE")])
    assert lines == [f"{host} {GUEST} {host.split('-')[1]}" for host in HOSTS]


@pytest.mark.parametrize("policy", ["mpi", "torch"])
def test_a_manifest_has_what_trainer_finds_by_name(policy):
    """The CRDs accept other names, and Trainer then leaves the pods without command or hosts."""
    runtime, job = yaml.safe_load_all((ROOT / f"k8s/trainer/{policy}.yaml").read_text())
    assert job["spec"]["runtimeRef"] == {"kind": runtime["kind"], **runtime["metadata"]}
    assert policy in runtime["spec"]["mlPolicy"]
    steps = {}
    for replicated in runtime["spec"]["template"]["spec"]["replicatedJobs"]:
        (container,) = replicated["template"]["spec"]["template"]["spec"]["containers"]
        assert container["name"] == "node"
        labels = replicated["template"].get("metadata", {}).get("labels", {})
        steps[replicated["name"]] = labels.get("trainer.kubeflow.org/trainjob-ancestor-step")
    expected = {"mpi": {"node": None, "launcher": "trainer"}, "torch": {"node": "trainer"}}
    assert steps == expected[policy]
    assert (ROOT / job["spec"]["trainer"]["command"][-1].removeprefix("/opt/")).exists()
