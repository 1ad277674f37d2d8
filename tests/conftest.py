import os
import shutil
import uuid
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import services
import stillery
from archives import Archive, by_key, save_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Set before any S3 client or worker exists, so that none can look beyond this machine.
(S3_PORT,) = services.free_ports(1)
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(services.s3_environment(S3_PORT), HF_HUB_DISABLE_TELEMETRY="1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and "no GPU" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Only a missing GPU excuses a skip in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if os.environ.get("CI") and report.skipped:
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """SeaweedFS where STILLERY_TEST_WEED names its program, and otherwise moto."""
    import s3fs

    folder, weed = tmp_path_factory.mktemp("s3"), os.environ.get("STILLERY_TEST_WEED")
    with services.seaweedfs(weed, folder, S3_PORT) if weed else services.moto(folder, S3_PORT):
        filesystem = s3fs.S3FileSystem(use_listings_cache=False)
        filesystem.mkdir("tests")
        yield filesystem


@pytest.fixture
def bucket(s3):
    return f"s3://tests/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    with services.dask_cluster(tmp_path_factory.mktemp("dask")) as address:
        yield address


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("STILLERY_DATA")):
        pytest.skip("STILLERY_DATA does not name the labelled photos")
    return Path(folder)


@pytest.fixture(scope="session")
def real_day(data, scheduler, tmp_path_factory):
    """A wearable camera's day, laid out as a Narrative Clip writes it, and its store."""
    # It takes minutes, so the processes of one test run share it.
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "real"
    with FileLock(f"{folder}.lock"):
        archive = Archive(folder / "archive")
        if not (folder / "store").exists():
            (day := archive.root / "2015/04/01").mkdir(parents=True)
            for photo in (data / "edub-seg-day/images").iterdir():
                shutil.copyfile(photo, day / photo.name)
            stillery.run(archive.root, folder / "store", scheduler=scheduler)
    return archive, folder / "store"


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path / "archive")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def options(model, scheduler):
    return {"model": model, "scheduler": scheduler}


@pytest.fixture
def run(archive, store, options):
    def run(source=archive.root, store=store, **settings):
        return stillery.run(source, store, **options | settings)

    return run


@pytest.fixture
def forget(store, scheduler):
    """Erases, and checks that the preview told what would go."""

    def forget(**what):
        before = by_key(store, "assets").keys()
        report = stillery.forget(store, yes=True, scheduler=scheduler, **what)
        assert report["keys"] == sorted(before - by_key(store, "assets").keys())
        return report["keys"]

    return forget
