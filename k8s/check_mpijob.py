#!/usr/bin/env python3
"""Finds the mistakes in MPIJob manifests that the operator's CRD accepts. Needs PyYAML.

Usage: k8s/check_mpijob.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

GPU_RESOURCE = re.compile(r"(nvidia|amd)\.com/gpu|gpu\.intel\.com/(i915|xe)")
DNS_LABEL = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")


def one_of(fields: dict[str, Any], key: str, choices: list[str]) -> Iterator[str]:
    if fields.get(key, choices[0]) not in choices:
        yield f"{key} is {fields[key]!r}; it must be one of {', '.join(choices)}"


def role_mistakes(spec: dict[str, Any], role: str) -> Iterator[str]:
    replica = spec["mpiReplicaSpecs"][role]
    yield from one_of(replica, "restartPolicy", ["Never", "OnFailure"])
    pod = replica["template"]["spec"]
    container = pod["containers"][0]
    security = {**pod.get("securityContext", {}), **container.get("securityContext", {})}
    if security.get("runAsUser") and spec.get("sshAuthMountPath", "/root/.ssh") == "/root/.ssh":
        yield f"the {role} is not root, so sshAuthMountPath must be in its user's home"
    slots = spec.get("slotsPerWorker", 1)
    for resource, count in container.get("resources", {}).get("limits", {}).items():
        if not GPU_RESOURCE.fullmatch(resource):
            continue
        if role == "Worker" and int(count) != slots:
            yield f"slotsPerWorker is {slots}, but a worker has {count} of {resource}"
        mounts = [mount["mountPath"].rstrip("/") for mount in container.get("volumeMounts", [])]
        if "/dev/shm" not in mounts and not pod.get("hostIPC"):
            yield f"the {role} has GPUs but a 64 MB /dev/shm; mount an emptyDir of medium Memory"


def mistakes(job: dict[str, Any]) -> Iterator[str]:
    spec = job["spec"]
    roles = spec["mpiReplicaSpecs"]
    yield from one_of(spec, "launcherCreationPolicy", ["AtStartup", "WaitForWorkersReady"])
    yield from one_of(spec.get("runPolicy", {}), "cleanPodPolicy", ["None", "Running", "All"])
    for role in roles:
        if role in ("Launcher", "Worker"):
            yield from role_mistakes(spec, role)
        else:
            yield f"mpiReplicaSpecs has {role!r}; the roles are Launcher and Worker"
    if "Launcher" not in roles or roles["Launcher"].get("replicas", 1) != 1:
        yield "there must be exactly one Launcher"
    last = max(roles.get("Worker", {}).get("replicas", 1) - 1, 0)
    host = f"{job['metadata']['name']}-worker-{last}"
    if not DNS_LABEL.fullmatch(host):
        yield f"{host} is not a DNS label; use a shorter name, in lower case and without dots"


def file_mistakes(path: str) -> list[str]:
    try:
        documents = yaml.safe_load_all(Path(path).read_bytes())
        jobs = [d for d in documents if isinstance(d, dict) and d.get("kind") == "MPIJob"]
        return [m for job in jobs for m in mistakes(job)] if jobs else ["there is no MPIJob in it"]
    except (OSError, yaml.YAMLError) as error:
        return [str(error)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return [f"a field is missing or malformed ({error}); k8s/validate says which"]


def main(paths: list[str]) -> int:
    if not paths:
        print(__doc__, file=sys.stderr, end="")
        return 2
    found = [f"{path}: {mistake}" for path in paths for mistake in file_mistakes(path)]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
