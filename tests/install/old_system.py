"""A root file system with glibc 2.28, as RHEL 8 has, for hosts of the test cluster.

Its glibc is the toolchain's, and its shell and tools are conda-forge's. Nothing in it comes from
this machine's /usr or /lib.
"""

import subprocess
import sys

from tests.install.building import BUILDING
from tests.support.cluster_host import HostSpec
from tests.support.jobs import ROOT

#: On the host. sshd accepts only a root whose parents nobody else can write to.
OLD_ROOT = "/run/old"
PACKAGES = ["bash", "coreutils", "findutils", "libstdcxx", "numpy", "openssh", "pip"]
PYTHON = f"python={sys.version_info.major}.{sys.version_info.minor}"

_MOUNT = """
root=$1 sysroot=$2 tools=$3
shift 3
mkdir -p $root/usr/bin
cp -a $sysroot/lib64 $root
cp -L $tools/lib/libgcc_s.so.1 $tools/lib/libz.so.1 $root/lib64
cp $sysroot/usr/bin/getconf $root/usr/bin
ln -s $tools/bin/* $root/usr/bin
ln -sf $tools/bin/bash $root/usr/bin/sh
ln -s usr/bin $root/bin
for folder in /dev /etc /proc /sys /tmp "$@"; do
  mkdir -p $root$folder
  mount -n --rbind $folder $root$folder
done
"""


def install_tools(portable):
    """Returns their prefix."""
    prefix = portable / "old-system"
    if not (prefix / "bin/python").exists():
        channel = ["--override-channels", "-c", "conda-forge"]
        command = ["micromamba", "create", "-qy", "-p", prefix, *channel, PYTHON, *PACKAGES]
        subprocess.run(command, env=BUILDING, check=True)
    return prefix


def old_host(name):
    """Its SSH sessions are in the old system, once `mount` has made that."""
    return HostSpec(name, sshd_config=(f"ChrootDirectory {OLD_ROOT}",))


def mount(host, portable, tools):
    (sysroot,) = portable.glob("tools/*/sysroot")
    shared = sorted({ROOT, sys.prefix}, key=str)
    host.run(["sh", "-ec", _MOUNT, "sh", OLD_ROOT, sysroot, tools, *shared], check=True)
    host.write("/etc/os-release", 'ID="old"\nVERSION_ID="8.10"\n')
    version = host.run(["chroot", OLD_ROOT, "getconf", "GNU_LIBC_VERSION"], check=True)
    assert version.stdout == "glibc 2.28\n"
