"""Load `geocnn serve` on loopback: 32 clients for a minute, then batches of 1,000 beside the in-process rate."""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.speed import load, seconds
from geocnn.io.posts import PostReader

CLIENTS = 32


def resident_mb(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) // 1000


def client(url, records, until):
    codes = []
    with httpx.Client(timeout=60, trust_env=False) as session:
        while time.monotonic() < until:
            codes.append(session.post(url, json=records[len(codes) % len(records)]).status_code)
    return codes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("posts")
    given, reader = parser.parse_args(), PostReader()
    records = json.loads(reader.whole(reader.files([given.posts])).head(1000).write_json())
    with subprocess.Popen(
        [sys.executable, "-m", "geocnn", "serve", given.run, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stderr if "http://" in line).split()[-1] + "/predict?top=5"
            with ThreadPoolExecutor(CLIENTS) as pool:
                until = time.monotonic() + 60
                tasks, memory = [pool.submit(client, url, records[at::CLIENTS], until) for at in range(CLIENTS)], []
                while time.monotonic() < until:
                    time.sleep(10)
                    memory.append(resident_mb(server))
            codes = [code for task in tasks for code in task.result()]
            print(f"{len(codes):,} requests, {len(codes) - codes.count(200)} errors; MB every 10 s: {memory}")
            with httpx.Client(trust_env=False) as session:
                http = len(records) / seconds(lambda: session.post(url, json=records).raise_for_status().content, 30)
        finally:
            server.terminate()
    tagger = load(given.run)
    direct = len(records) / seconds(lambda: tagger.predict(records, top=5), 30)
    print(f"batches of {len(records):,}: {http:,.0f} posts/s over HTTP, {direct:,.0f} in process, {http / direct:.2f}x")
