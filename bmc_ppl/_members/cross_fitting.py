"""Fit the members, and predict each row with fits that did not train on it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from rich.progress import Progress, TaskID
from sklearn.utils.parallel import Parallel, delayed

from bmc_ppl._tables import Encoder

from .committee import Bench, Committee
from .errors import MemberError, blaming
from .fitting import run
from .forms import describe, offers, spare_encoder
from .member import Member, adopt, private
from .rounds import Prepared, Round, plan
from .splits import Split
from .training import Training

SECONDS_BEFORE_PROGRESS_BAR = 3.0


@dataclass
class Candidate:
    """A member in the forms that are left to try, with its errors in the earlier ones."""

    forms: list[Member]
    errors: list[tuple[Member, MemberError]] = field(default_factory=list)

    def refuse(self, error: MemberError, *, took_table: bool) -> None:
        """Go on to the next form, or raise. A member that took the table once has another fault."""
        failed = self.forms.pop(0)
        self.errors.append((failed, error))
        if took_table:
            self.forms = [form for form in self.forms if form.encoding == failed.encoding]
        if self.forms:
            logging.getLogger("bmc_ppl").info("%s\nIt now gets %s.", error, describe(self.forms[0]))
            return
        lines: dict[str, str] = {}
        for form, each in self.errors:
            lines.setdefault(str(each), f"With {describe(form)}: {each}" if lines else str(each))
        raise MemberError("\n".join(lines.values())) from self.errors[0][1].__cause__


def cross_fit(
    members: list[Member],
    training: Training,
    splits: list[Split] | None,
    *,
    shortcuts: bool,
    seed: int,
    n_jobs: int | None,
    progressbar: bool = False,
) -> tuple[Committee, NDArray[np.float64]]:
    """The fitted members, and (rows, members, outputs) predictions with NaN where no fit held the row out.

    ``shortcuts`` lets out-of-bag and leave-one-out predictions replace ``splits``, which suits independent
    rows only. Without ``splits``, the members predict the rows that they trained on. A user's member gets
    the first of its `offers` under which all its fits succeed.
    """
    count, rng = len(training.y), np.random.default_rng(seed)
    total = np.zeros((count, len(members), training.outputs))
    times = np.zeros((count, len(members), 1))
    benches: list[Bench] = []
    pending = {
        place: Candidate(offers(member, training, splits))
        for place, member in enumerate(members)
        if not member.prefit
    }
    with _progress(progressbar and bool(pending)) as (progress, task):
        jobs = 0
        while pending:
            forms = {place: candidate.forms[0] for place, candidate in pending.items()}
            rounds = list(plan(forms, training, splits, shortcuts))
            done, jobs = jobs, jobs + sum(len(round_.places) for round_ in rounds)
            progress.update(task, completed=done, total=jobs)
            failed: set[int] = set()
            took_table: set[int] = set()
            kept = len(benches)
            with closing(_results(rounds, forms, training, failed, rng, n_jobs)) as results:
                for (round_, bench, tested, source), place, result in results:
                    progress.advance(task)
                    if isinstance(result, MemberError):
                        failed.add(place)
                        pending[place].refuse(result, took_table=place in took_table)
                        continue
                    fit, predicted = result
                    if predicted is not None:
                        total[tested, place] += predicted[source]
                        times[tested, place] += 1
                        if len(round_.train) + len(tested) >= count:
                            took_table.add(place)
                    if fit is not None:
                        benches += [] if bench.fits else [bench]
                        bench.fits[place] = fit
            for place in failed:
                total[:, place] = times[:, place] = 0
                for bench in benches[kept:]:
                    bench.fits.pop(place, None)
            pending = {place: pending[place] for place in sorted(failed)}

    fits = {}
    for place, member in enumerate(members):
        if member.prefit:
            with blaming(member.name):
                table = training.rows.table
                fits[place] = adopt(member.estimator, training.classes).scaled_to(table, count)
                total[:, place], times[:, place] = fits[place].predict(private(table), training.outputs), 1
    benches = [bench for bench in [*benches, Bench(Encoder("table"), fits)] if bench.fits]
    total /= np.where(times > 0, times, np.nan)
    return Committee(tuple(member.name for member in members), training.outputs, tuple(benches)), total


def _results(
    rounds: list[Round],
    members: dict[int, Member],
    training: Training,
    failed: set[int],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Any:
    """Yield each job's round, member and result, in order. Members that have ``failed`` are skipped."""
    # Drawn ahead, since which jobs are skipped depends on how many run at once.
    seeds = [[int(rng.integers(2**31 - 1)) for _ in round_.places] for round_ in rounds]
    sent = []

    def jobs() -> Iterator[Any]:
        # A generator, so that only the rounds in progress have an encoded copy of the table.
        for round_, own_seeds in zip(rounds, seeds, strict=True):
            if failed.issuperset(round_.places):
                continue
            rows = Prepared(round_, training)
            spare = spare_encoder(round_.spare, training) if round_.spare and round_.keep else None
            bench = Bench(rows.encoder, {}, spare, training.rows.container)
            for place, seed in zip(round_.places, own_seeds, strict=True):
                if place not in failed:
                    sent.append(((round_, bench, rows.tested, rows.source), place))
                    yield delayed(run)(*rows.job(members[place]), round_.keep, seed)

    streams = get_active_backend()[0].supports_return_generator
    for number, result in enumerate(Parallel(n_jobs, return_as="generator" if streams else "list")(jobs())):
        about, place = sent[number]
        if place not in failed:
            yield about, place, result


@contextmanager
def _progress(shown: bool) -> Iterator[tuple[Progress, TaskID]]:
    """A bar that appears only if the work goes on for a while."""
    progress = Progress(disable=not shown)
    task = progress.add_task("Fitting members")
    timer = threading.Timer(SECONDS_BEFORE_PROGRESS_BAR, progress.start)
    if shown:
        timer.start()
    try:
        yield progress, task
    finally:
        if shown:
            timer.cancel()
            timer.join()
            if progress.live.is_started:
                progress.stop()
