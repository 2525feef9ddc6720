import json
import subprocess
import sys

import pandas as pd
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin

from irolib.experiments import load_record, load_results, run, sweep
from irolib.experiments.__main__ import main
from irolib.experiments.experiment import NAMES, get_experiment

SMALL = {"problems": ["beta"], "n_domains": 4, "n_rows": 10, "steps": 10}
METHODS, SEEDS = ["erm", "inf_task", "iro"], [0, 1]


def small(**options):
    return run("synthetic", METHODS, SEEDS, **{"settings": SMALL} | options)


@pytest.fixture(scope="module")
def serial():
    return small()


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_table_is_whole_and_made_with_todays_settings(name):
    experiment, table = get_experiment(name), load_results(name)
    assert set(table["method"]) == set(experiment.methods)
    assert (table.groupby("method")["seed"].nunique() == 5).all()
    assert load_record(name)["settings"] == json.loads(
        json.dumps(experiment.settings("book"))
    )


def test_a_run_has_the_columns_of_the_stored_table(serial):
    pd.testing.assert_series_equal(serial.dtypes, load_results("synthetic").dtypes)


def test_an_interrupted_sweep_resumes(serial, tmp_path, monkeypatch):
    run_job, done = sweep._run_job, []

    def counted(*arguments):
        done.append(arguments[1])
        if len(done) == 3:
            raise KeyboardInterrupt
        return run_job(*arguments)

    monkeypatch.setattr(sweep, "_run_job", counted)
    with pytest.raises(KeyboardInterrupt):
        small(cache=tmp_path)
    pd.testing.assert_frame_equal(small(cache=tmp_path), serial)
    assert len(done) == 3 + 4  # the two that had finished were not run again

    changed = small(cache=tmp_path, settings=SMALL | {"steps": 3})
    assert len(done) == 3 + 4 + 6
    assert not changed.equals(serial)


@pytest.mark.parametrize(
    "source", ["risk.py", "datasets/deep/a.py", "experiments/cmnist/learners.py"]
)
def test_changed_code_is_noticed_at_any_depth(source, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "PACKAGE", tmp_path)
    (tmp_path / source).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / source).write_text("rate = 1")
    before = sweep._fingerprint(SMALL)
    (tmp_path / source).write_text("rate = 2")
    assert sweep._fingerprint(SMALL) != before


def test_local_processes_give_the_serial_result(serial):
    pd.testing.assert_frame_equal(small(jobs=2), serial)


def test_a_cluster_gives_the_serial_result_even_when_a_worker_dies(serial):
    class KillOneBusyWorker(SchedulerPlugin):
        killed = None

        def __init__(self, processes):
            self.processes = processes

        def start(self, scheduler):
            self.scheduler = scheduler

        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "processing" and self.killed is None:
                self.killed = self.scheduler.tasks[key].processing_on.address
                self.processes[self.killed].kill()

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address]
        command += ["--host=127.0.0.1", "--nthreads=2", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen([*command, f"--name={i}"]) for i in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            pd.testing.assert_frame_equal(small(cluster=address), serial)

            known = cluster.scheduler.workers.items()
            killer = KillOneBusyWorker({a: workers[int(w.name)] for a, w in known})
            killer.start(cluster.scheduler)
            cluster.scheduler.add_plugin(killer)
            pd.testing.assert_frame_equal(small(cluster=address), serial)
            assert killer.processes[killer.killed].wait(10) != 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "mnist"}, "unknown experiment 'mnist'; choose from synthetic"),
        ({"methods": ["IRO"]}, "unknown method 'IRO'"),
        ({"settings": {"step": 1}}, "unknown setting 'step'"),
        ({"preset": "big"}, "unknown preset"),
        ({"seeds": []}, "empty"),
        ({"seeds": [0.5]}, "seed"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        run(**{"name": "synthetic"} | arguments)


def test_the_command_writes_a_table_and_its_record(tmp_path, monkeypatch):
    book = get_experiment("synthetic").presets["book"]
    for key, value in SMALL.items():
        monkeypatch.setitem(book, key, value)
    part = ["synthetic", "--methods", "erm", "--seeds", "0", "--cache", str(tmp_path)]
    with pytest.raises(SystemExit):  # a part must not replace the stored whole
        main(part)
    main([*part, "--out", str(tmp_path / "erm.csv")])
    written = pd.read_csv(tmp_path / "erm.csv")
    pd.testing.assert_frame_equal(written, run("synthetic", ["erm"], [0]))
    assert json.loads((tmp_path / "erm.json").read_text())["settings"]["steps"] == 10
