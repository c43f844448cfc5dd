"""Time one of our calls beside its peers."""

import ctypes
import gc
import threading
import timeit
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib.pyplot as plt
import psutil
import pymc as pm
from threadpoolctl import threadpool_limits

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
SECONDS_BETWEEN_MEMORY_READINGS = 0.02
# A peer that several jobs share runs once.
_measured = {}


@dataclass(frozen=True)
class Job:
    """With ``work``, a call's time is divided by ``work(its result)``, such as its effective draws."""

    name: str
    ours: Callable
    peers: dict[str, Callable]
    work: Callable | None = None


class Measured(NamedTuple):
    seconds: float
    work: float
    megabytes: float  # the peak growth of resident memory
    sampling: float | None  # a trace's own seconds, which leave out compiling


def nuts(model, **options):
    """``pm.sample`` at its quickest: its data frozen, and no BLAS threads to compete with its chains."""
    with threadpool_limits(1):
        return pm.sample(model=model, compile_kwargs={"freeze_model": True}, **{"cores": 2, **options})


def report(job):
    """A peer's line ends in its time over ours and, for ``pm.sample``, the same without its compile."""
    ours = measure(job.ours, job.work)
    print(f"{job.name:54}{ours.seconds:9.4f} s {ours.megabytes:5.0f} MB", flush=True)
    for name, peer in job.peers.items():
        its = _measured[peer] = _measured.get(peer) or measure(peer, job.work)
        times = [its.seconds, *([its.sampling] if its.sampling else [])]
        ratios = "".join(f"{time / its.work * ours.work / ours.seconds:9.2f}" for time in times)
        print(f"    {name:50}{its.seconds:9.4f} s {its.megabytes:5.0f} MB{ratios}", flush=True)


def measure(call, work):
    """A quick call's time is the best of several."""
    gc.collect()
    with suppress(AttributeError):  # Otherwise glibc would reuse memory that is already resident.
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    older = set(process.children())
    readings = [process.memory_info().rss]

    def watch():
        while not done.wait(SECONDS_BETWEEN_MEMORY_READINGS):
            readings.append(process.memory_info().rss)
            if len(readings) % 25 == 0:  # Looking for new processes is slow enough to show in a time.
                with suppress(psutil.NoSuchProcess):
                    new = set(process.children()) - older
                    readings[-1] += sum(child.memory_full_info().uss for child in new)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    started = timeit.default_timer()
    result = call()
    seconds = timeit.default_timer() - started
    done.set()
    watcher.join()
    if seconds < 3:
        seconds = min(seconds, *timeit.repeat(call, number=1, repeat=5 if seconds < 0.3 else 2))
    plt.close("all")
    sampling = result.posterior.attrs.get("sampling_time") if hasattr(result, "posterior") else None
    return Measured(seconds, work(result) if work else 1, (max(readings) - readings[0]) / 1e6, sampling)
