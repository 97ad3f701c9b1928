#!/usr/bin/env python3
"""Runs the steps of k8s/Dockerfile in chroots, for a machine that has no container runtime.

Each stage starts as a copy of BASE, a tree from `debootstrap --variant=minbase bookworm`, and is
left in OUT/<stage>. It needs root, and knows only the instructions that this Dockerfile uses.
"""

import argparse
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from string import Template

K8S = Path(__file__).resolve().parent
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The mounts are in a namespace of their own, so they end with the step.
ENTER = """
root=$1 && shift
mount -t proc proc "$root/proc" && mount --rbind /dev "$root/dev" || exit
while [ "$1" != -- ]; do mkdir -p "$root$1" && mount --bind "$1" "$root$1" && shift || exit; done
shift && exec chroot "$root" "$@"
"""


def instructions() -> Iterator[tuple[str, str]]:
    lines = (K8S / "Dockerfile").read_text().splitlines()
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    for line in text.replace("\\\n", "").splitlines():
        keyword, rest = line.split(maxsplit=1)
        yield keyword, rest


def run(root: Path, script: str, variables: dict[str, str], folders: list[str]) -> None:
    enter = ["unshare", "--mount", "sh", "-c", ENTER, "sh", str(root), *folders, "--"]
    subprocess.run([*enter, "/bin/sh", "-c", script], env=variables, check=True)


def copy(root: Path, words: list[str]) -> None:
    origin, ignored = K8S.parent, (K8S / "Dockerfile.dockerignore").read_text().split()
    if words[0].startswith("--from="):
        origin, ignored = root.parent / words.pop(0).removeprefix("--from="), []
    target = root / words[-1].lstrip("/")
    for source in (origin / word.lstrip("/") for word in words[:-1]):
        if source.is_dir():
            shutil.copytree(
                source,
                target,
                symlinks=True,
                ignore=lambda folder, _: ignored if Path(folder) == origin else [],
            )
        else:
            shutil.copy(source, target)


def build(args: argparse.Namespace) -> None:
    given = dict(args.build_arg)
    root, global_args = None, {}
    variables = global_args
    for keyword, rest in instructions():
        print(f"==> {keyword} {rest}", flush=True)
        if keyword == "ARG":
            name, _, default = rest.partition("=")
            variables[name] = given.get(name, default or global_args.get(name, ""))
        elif keyword == "FROM" and (stage := re.fullmatch(r"debian:bookworm-slim AS (\w+)", rest)):
            root = args.out / stage[1]
            subprocess.run(["cp", "-aT", args.base, root], check=True)
            variables = {"PATH": DEFAULT_PATH, "HOME": "/root", **dict(args.env)}
        elif keyword == "ENV":
            name, _, value = rest.partition("=")
            variables[name] = Template(value).substitute(variables)
        elif keyword == "COPY" and root:
            copy(root, rest.split())
        elif keyword == "RUN" and root:
            run(root, rest, variables, args.bind)
        elif keyword not in ("CMD", "ENTRYPOINT"):
            raise SystemExit(f"build_in_chroot: cannot run `{keyword} {rest}`")


def assignment(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", metavar="BASE", type=Path)
    parser.add_argument("out", metavar="OUT", type=Path, help="a folder that does not exist yet")
    for flag, text in {"--build-arg": "as for docker", "--env": "for every step"}.items():
        parser.add_argument(
            flag, action="append", default=[], type=assignment, metavar="NAME=VALUE", help=text
        )
    parser.add_argument(
        "--bind", action="append", default=[], metavar="FOLDER", help="shared, such as a cache"
    )
    args = parser.parse_args()
    try:
        args.out.mkdir()
        build(args)
    except (OSError, subprocess.CalledProcessError) as error:
        status = getattr(error, "returncode", None)
        reason = f"the step failed with status {status}" if status else error
        raise SystemExit(f"build_in_chroot: {reason}") from None


if __name__ == "__main__":
    main()
