"""Start S3, Dask and Airflow on loopback, and run the nightly DAG on the sample archive."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import s3fs
import tomli_w

import services
from stillery.demo import build_archive

ROOT = Path(__file__).resolve().parents[1]
ARCHIVE = {"source": "s3://sample/archive", "store": "s3://sample/store", "connection": "s3"}
DAG = "stillery_sample"
# The first run downloads the model.
LONGEST_RUN_S = 3600


def start_s3(stack, folder, port):
    # Whatever the shell holds, nothing here may reach a real account.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(services.s3_environment(port))
    (data := folder / "s3").mkdir()
    weed = shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools/bin")
    stack.enter_context(services.seaweedfs(weed, data, port) if weed else services.moto(data, port))
    variables = services.s3_environment(port).items()
    (folder / "s3.env").write_text("".join(f"export {name}={value}\n" for name, value in variables))
    print(f"S3       {'SeaweedFS' if weed else 'moto'}; for its keys: . {folder / 's3.env'}")
    return s3fs.S3FileSystem(use_listings_cache=False)


def start_airflow(stack, folder, scheduler, s3_port):
    settings = folder / "stillery.toml"
    settings.write_text(tomli_w.dumps({"scheduler": scheduler, "archives": {"sample": ARCHIVE}}))
    (home := folder / "airflow").mkdir()
    airflow = services.Airflow(home, ROOT / "dags", STILLERY_ARCHIVES=str(settings))
    stack.enter_context(airflow.started())
    airflow.call("connections", {"connection_id": "s3", **services.s3_connection(s3_port)})
    airflow.wait_for_dags(DAG)
    print(f"Airflow  {airflow.url}/dags/{DAG}")
    return airflow


def run_stack(stack, folder):
    print(f"Logs     {folder}")
    # Settings meant for another Airflow would point this one at its database.
    for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
        del os.environ[name]
    (port,) = services.free_ports(1)
    s3 = start_s3(stack, folder, port)
    scheduler = stack.enter_context(services.dask_cluster(folder))
    print(f"Dask     {scheduler}")
    build_archive(folder / "archive")
    s3.mkdir("sample")
    s3.put(str(folder / "archive"), ARCHIVE["source"], recursive=True)
    airflow = start_airflow(stack, folder, scheduler, port)
    if airflow.run_dag(DAG, "first", LONGEST_RUN_S) != "success":
        sys.exit(f"The run failed. Its logs are in {airflow.home / 'logs'}.")
    s3.get(f"{ARCHIVE['store']}/site", str(folder / "site"), recursive=True)
    print(f"Store    {ARCHIVE['store']}\nSite     {(folder / 'site/index.html').as_uri()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exit", action="store_true", help="stop everything after the run")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    (demo := ROOT / ".demo").mkdir(exist_ok=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        run_stack(stack, Path(tempfile.mkdtemp(prefix="stack-", dir=demo)))
        if not arguments.exit:
            print("Ctrl-C stops everything.")
            signal.pause()


if __name__ == "__main__":
    main()
