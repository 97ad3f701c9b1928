"""The moments of a chaos run. Each brings a `Job` to the point at which its fault strikes, and
keeps it there until `Job.resume`. `hold` names the worker's stop that it needs, if any."""

from pathlib import Path

from tests.support.cluster_host import wait_until

MOMENTS = {}
SYN_SENT = "02"


def moment(hold=None):
    def register(function):
        MOMENTS[function.__name__] = function, hold
        return function

    return register


@moment()
def any_time(job):
    job.pause()


@moment("init")
def before_init(job):
    """Rank `job.rank` has not called init, and the others wait for it or are about to."""
    job.launch.wait_for("held", job.size)
    job.let_go(rank for rank in range(job.size) if rank != job.rank)
    job.pause()


@moment("init")
def connect_in_init(job):
    _block_connects(job)


@moment("connect")
def connect_to_peer(job):
    _block_connects(job)


def _block_connects(job):
    """Lets the ranks go on until a connect between two hosts is waiting for its answer."""
    job.launch.wait_for("held", job.size)
    hosts = job.site.cluster.hosts
    peers = ", ".join(host.address for host in hosts)
    chain = (
        f"type filter hook input priority 0; iif eth0 ip saddr {{ {peers} }} tcp flags == syn drop"
    )
    for host in hosts:
        host.run(["nft", f"table inet connects {{ chain input {{ {chain}; }}; }}"], check=True)
        job.on_resume.callback(host.run, ["nft", "delete table inet connects"], check=True)
    job.let_go(range(job.size))
    wait_until(lambda: any(map(_is_connecting, hosts)), "a connect")


def _is_connecting(host):
    tables = (Path(f"/proc/{host.pid}/net/{name}").read_text() for name in ("tcp", "tcp6"))
    return any(line.split()[3] == SYN_SENT for table in tables for line in table.splitlines())
