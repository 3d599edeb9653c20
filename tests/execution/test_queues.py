"""Batch systems: a stand-in for PBS that runs the job scripts, and with `pytest -m slurm` a real Slurm."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import dask_jobqueue  # noqa: F401  (its defaults must be in place before settings are changed)
import psutil
import pytest
import yaml

from daskfind import DaskfindError, find, open_run
from daskfind.execution.cluster import connect
from daskfind.execution.workspace import Workspace
from tests.execution.cases import BLOCK, DEEP, REPLACING, family, listening, options, running, wait_until
from tests.helpers import assert_same_results, daskfind

DEPLOY = Path(__file__).parents[2] / "deploy"
AWKWARD = "it's a $(touch stray) ; folder"


def site(system, keys):
    """The settings in deploy/, on loopback."""
    settings = yaml.safe_load((DEPLOY / "jobqueue.yaml").read_text())["jobqueue"][system]
    settings |= {"interface": "lo", "shared-temp-directory": str(keys)}
    return {f"jobqueue.{system}.{key}": value for key, value in settings.items()}


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """A function that puts shell scripts on the PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]))

    def install(**scripts):
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    return install


def test_pbs_job_scripts(commands, cube, expected, tmp_path):
    commands(qsub='cp "$1" job.sh; bash job.sh >job.log 2>&1 & echo $!', qdel='echo "$1" >deleted')
    (keys := tmp_path / AWKWARD).mkdir()
    with (
        dask.config.set(site("pbs", keys)),
        connect(cluster="pbs", workers=1, threads=2, timeout=60) as client,
    ):
        job = psutil.Process(int(client.cluster.workers[next(iter(client.cluster.workers))].job_id))
        assert all(address.startswith("tls://") for address in client.nthreads())
        assert {address.ip for address in listening(*family(job.pid))} == {"127.0.0.1"}
        assert [path.stat().st_mode & 0o777 for path in sorted(keys.rglob("*"))] == [0o700, 0o600]
        run = find(cube, tmp_path, block=BLOCK, **DEEP)
    assert_same_results(run, expected["deep"])
    assert "#PBS -l select=1:ncpus=2:mem=" in (tmp_path / "job.sh").read_text()
    assert (tmp_path / "deleted").read_text() == f"{job.pid}\n"
    assert not list(keys.iterdir()) and not (tmp_path / "stray").exists()


def test_a_job_that_ends_is_replaced(commands, tmp_path):
    commands(qsub='cp "$1" job-$$.sh; bash job-$$.sh >/dev/null 2>&1 & echo $!', qdel="true")
    settings = site("pbs", tmp_path) | {"distributed.deploy.lost-worker-timeout": "300ms"}
    with dask.config.set(settings), connect(cluster="pbs", workers=1, threads=1, timeout=60) as client:
        (job,) = client.cluster.workers.values()
        time.sleep(0.3)  # a worker that leaves at once counts as one that never came
        for process in family(int(job.job_id)):
            process.kill()  # as a queue does at the wall time
        Workspace(tmp_path).map("touching", lambda index: (tmp_path / f"ran {index}").touch(), range(3))
        assert len(client.cluster.workers) == 1
    assert len(list(tmp_path.glob("ran *"))) == 3 and len(list(tmp_path.glob("job-*.sh"))) == 2


def test_keys_may_be_spelt_with_underscores(commands, tmp_path):
    commands(qsub='cp "$1" job.sh; exit 1')
    spelt = {key.replace("-", "_"): value for key, value in dask.config.get("jobqueue.pbs").items()}
    spelt |= {"interface": "lo", "shared_temp_directory": str(tmp_path), "worker_extra_args": ["--resources", "disk=1"]}
    with (
        dask.config.set({"jobqueue.pbs": spelt}),
        pytest.raises(DaskfindError, match="refused"),
        connect(cluster="pbs"),
    ):
        pass
    script = (tmp_path / "job.sh").read_text()
    assert "--resources disk=1" in script and f"--tls-key {tmp_path}/" in script


def test_a_refused_job_is_reported_at_once(commands, tmp_path):
    commands(
        qsub="mkdir first 2>&- && echo 7 || { echo 'qsub: too many jobs' >&2; exit 1; }", qdel='echo "$1" >deleted'
    )
    with (
        dask.config.set(site("pbs", tmp_path)),
        pytest.raises(DaskfindError, match=r"^the queue refused a job: qsub: too many jobs$"),
        connect(cluster="pbs", timeout=5),
    ):
        pass
    assert (tmp_path / "deleted").read_text() == "7\n"


def test_job_arrays_keep_to_slurms_limits(commands, tmp_path):
    phases = "".join(f"phase {n} {name}\n" for n, name in enumerate(["noise", "detect", "rate", "products"]))
    commands(daskfind=f"echo 'name field\n{phases}'", sbatch='echo "$@" >>submitted; echo 7')
    subprocess.run([DEPLOY / "submit-tiles.sh", "field.fits", "out", "5000"], check=True, capture_output=True)
    *arrays, merge = (line.split() for line in (tmp_path / "submitted").read_text().splitlines())
    assert [words[-4] for words in arrays] == ["--phase=noise", "--phase=detect", "--phase=products"]
    assert all({"--array=0-999", "--every=1000"} <= set(words) for words in arrays) and "merge" in merge


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def slurm_conf(folder, host):
    return f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        AuthInfo=socket={folder}/munge.socket
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        MailProg=/bin/true
        NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
        PartitionName=all Nodes=ALL Default=YES
    """


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def slurm():
    host = socket.gethostname()
    assert socket.gethostbyname(host).startswith("127."), "Slurm listens on the address of the host's name"
    with TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch, ExitStack() as daemons:
        (folder := Path(name)).chmod(0o755)
        (folder / "slurm.conf").write_text(slurm_conf(folder, host.partition(".")[0]))
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key-file"], check=True)
        files = [f"--{part}={folder}/munge.{part}" for part in ("socket", "key-file", "pid-file", "seed-file")]
        daemons.enter_context(running("munged", "--foreground", *files))
        wait_until((folder / "munge.socket").exists, 30)
        started = [daemons.enter_context(running(daemon, "-D")) for daemon in ("slurmctld", "slurmd")]
        wait_until(lambda: output("sinfo", "--noheader", "--format=%T") == "idle", 60)
        addresses = listening(*(psutil.Process(daemon.pid) for daemon in started))
        assert [address.ip[:4] for address in addresses] == ["127."] * 2
        yield
        output("scancel", "--partition=all")
        wait_until(queue_is_empty)


def queue_is_empty():
    return not output("squeue", "--noheader")


@pytest.mark.slurm
def test_workers_from_slurm(slurm, commands, cube, expected, tmp_path):
    dask.config.set(site("slurm", tmp_path), config=(settings := {}))
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(settings))
    arguments = "find", cube, "-o", AWKWARD, *options(DEEP), "--cluster", "slurm", "--threads", 1, "--timeout", "2min"
    finished = daskfind(*arguments, env=os.environ | {"DASK_CONFIG": str(tmp_path / "site.yaml")})
    assert finished.returncode == 0, finished.stderr
    assert_same_results(open_run(AWKWARD), expected["deep"])
    assert ["tls://" in log.read_text() for log in tmp_path.glob("slurm-*.out")] == [True, True]
    wait_until(queue_is_empty, 30)


@pytest.mark.slurm
def test_chained_job_arrays(slurm, commands, cube, expected, tmp_path):
    copy = shutil.copy(cube, tmp_path / f"{AWKWARD}.fits")
    command = DEPLOY / "submit-tiles.sh", copy, AWKWARD, "3", *options(REPLACING)
    plan = subprocess.check_output(command, env=os.environ | {"THREADS": "1", "JOBS": "2"}, text=True)
    wait_until(queue_is_empty, 600)
    assert_same_results(open_run(AWKWARD), expected["replacing"])
    logs = [log.read_text() for log in tmp_path.glob("slurm-*_*.out")]
    assert len(logs) == 2 * (plan.count("\nsubmitted") - 1) >= 6 and all("Tile" in log for log in logs)
    assert not (tmp_path / "stray").exists()


@pytest.mark.slurm
def test_a_tile_resumes_after_its_wall_time(slurm, commands, tmp_path):
    commands(daskfind='mkdir began 2>&- && exec sleep 600; echo "$@" >resumed')
    job = output("sbatch", "--parsable", "--time=1", "--array=5", DEPLOY / "tiles.sbatch", "run", "out")
    wait_until(lambda: output("squeue", "--noheader", "--format=%r") == "BeginTime")
    output("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait for two minutes
    wait_until(queue_is_empty)
    assert (tmp_path / "resumed").read_text() == "tiles run out 5\n"
