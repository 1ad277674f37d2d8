"""Trials: disturb a run at a random step, run again, and compare with an undisturbed run."""

import os
import random
import re
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import services
from archives import save_tiny_model
from faults_kinds import KINDS
from faults_lane import BUCKET, RUN_LIMIT_S, Lane, two_nights, view
from faults_processes import forks, warm_up
from faults_tables import difference, tables, without_history
from stillery.engine.store import Store
from stillery.storage.location import Location

_LATEST_S = 0.01
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "STILLERY_THREADS": "1",
    "STILLERY_PRECISION": "float32",
}


@dataclass
class Result:
    number: int
    kind: str
    place: str
    # Where the fault struck, if the run came to that step.
    step: str | None = None
    ending: str = ""
    is_exact: bool = False
    problems: list = field(default_factory=list)


def campaign(folder, seed, trials, jobs, has_small_disk, on_result):
    """`trials` are pairs of a number and a kind. The seed and the number decide all else."""
    (port,) = services.free_ports(1)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(services.s3_environment(port) | _ENVIRONMENT)
    warm_up()
    (served := folder / "s3").mkdir()
    weed, waiting = os.environ.get("STILLERY_TEST_WEED"), iter(trials)

    def work(job):
        with Lane(folder / f"lane{job}", str(model), nights, port, has_small_disk) as lane:
            for number, kind in waiting:
                on_result(Trial(lane, seed, number, kind).carry_out())

    with services.seaweedfs(weed, served, port) if weed else services.moto(served, port):
        (saving := forks.Process(target=save_tiny_model, args=[model := folder / "model"])).start()
        saving.join()
        nights = two_nights(folder / "archive")
        Location.parse(f"s3://{BUCKET}").fs.mkdir(BUCKET)
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(work, range(jobs)))


class Trial:
    def __init__(self, lane, seed, number, kind):
        self.lane, self.number, self._kind = lane, number, KINDS[kind]
        self.random = random.Random(f"{seed} {number}")
        self._place = self.random.choice(self._kind.places)
        self._result = Result(number, kind, self._place)
        self.source, self.store = (lane.roots[self._place] / name for name in ("archive", "store"))
        self.clean = lane.clean(self._place, is_first_night=self.random.random() < 1 / 3)
        chances = [step for step in self.clean.steps if re.search(self._kind.at, step)]
        self._chances_left = self.random.randrange(len(chances)) + 1
        self._look_at = self.random.randrange(len(self.clean.steps))
        self._delay_s = self.random.uniform(0, _LATEST_S)
        self.steps, self.step, self.spoil, self.may_be_killed = [], None, lambda step: None, False
        self._fault, self._has_rival, self._views = None, False, []
        self._has_ended = self._must_publish = False
        self._counting, self._striking = threading.Lock(), threading.Lock()

    def carry_out(self):
        try:
            self.lane.reset(self.store, self.clean.files)
            self._disturbed_run()
            self._check_views()
            self.lane.run(self._place)
            self._check_tables(was_partial=_has_unread(self._views[-1][1]))
        except Exception:
            self._result.problems.append(traceback.format_exc())
        return self._result

    def start_rival(self):
        self._has_rival = True
        self.lane.rival.start(self.lane.command(self._place))

    def _disturbed_run(self):
        lane = self.lane
        lane.on_step = self._on_step
        lane.driver.start(lane.command(self._place))
        lane.driver.has_ended(RUN_LIMIT_S)
        with self._striking:
            self._has_ended = True
            outcomes = [lane.driver.outcome(0)]
            outcomes += [lane.rival.outcome(RUN_LIMIT_S)] if self._has_rival else []
        lane.on_step = lambda step: None
        next(self._fault or iter([]), None)
        self._result.step = self.step
        self._result.ending = {0: "finished", 1: "failed"}.get(outcomes[0][0], outcomes[0][0])
        for status, output in outcomes:
            is_clear = status == 0 or (status == 1 and re.search("^Error: ", output, re.MULTILINE))
            is_clear = is_clear or (status == "killed" and self.may_be_killed)
            if not is_clear or re.search("Traceback|panicked", output):
                self._result.problems.append(f"The run ended with {status}:\n{output}")
        self._must_publish = any(status == 0 for status, _ in outcomes)

    def _on_step(self, step):
        with self._counting:
            looks = len(self.steps) == self._look_at
            self.steps.append(step)
            is_chance = bool(re.search(self._kind.at, step))
            self._chances_left -= is_chance
            strikes = is_chance and self._chances_left == 0
        if looks or strikes:
            self._guarded(lambda: self._views.append(view(self.store)))
        if strikes and self._kind.is_late:
            threading.Timer(self._delay_s, self._guarded, [lambda: self._strike(step)]).start()
        elif strikes:
            self._guarded(lambda: self._strike(step))
        with self._counting:
            return self.spoil(step)

    def _strike(self, step):
        with self._striking:
            if not self._has_ended:
                self.step, self._fault = step, self._kind.strike(self)
                next(self._fault)

    def _guarded(self, work):
        try:
            work()
        except Exception:
            self._result.problems.append(traceback.format_exc())

    def _check_views(self):
        """A reader saw the night before, or all of this night less files that await a retry."""
        self._views.append(last := view(self.store))
        if self._must_publish and last[0] == self.clean.before[0]:
            self._result.problems.append("The run finished, but readers do not see it.")
        for number, seen in self._views:
            _, expected = self.clean.before if number == self.clean.before[0] else self.clean.after
            if _has_unread(seen) and all(one["retry"] for one in seen["failures"]):
                expected = last[1] if number == last[0] else seen
            if found := difference(seen, expected):
                self._result.problems.append(f"A reader of run {number} saw that {found}")

    def _check_tables(self, was_partial):
        both = tables(self.store), self.clean.tables
        self._result.is_exact = repr(both[0]) == repr(both[1])
        if found := difference(*(map(without_history, both) if was_partial else both)):
            self._result.problems.append(f"In the tables, {found}")
        Store(self.store).remove_abandoned_files()  # As the next sweep will.
        if self.store.is_local and (
            left := [one for one in Path(self.store.root).rglob("*.partial") if one.stat().st_size]
        ):
            self._result.problems.append(f"Left behind: {left}")


def _has_unread(seen):
    return bool(seen and (seen["failures"] or seen["problems"]))
