"""Every public feature beside a peer or a baseline: ``python -m benchmarks [PART ...]``.

Each of our calls is followed by its peers, each with the ratio of its time to ours. Times are warm. Memory
is the peak growth of resident memory, read every 20 ms. The part `studies` runs each method's own longer
comparison; the network's and the forecasts' need ``--data``.
"""

import argparse
import logging
import subprocess
import sys
import warnings
from importlib import import_module

import matplotlib.pyplot as plt

from benchmarks.features.timing import report

PARTS = ["estimators", "samplers", "results", "start_up", "studies"]
STUDIES = [
    *(f"combination.{name}" for name in ("speed", "varying_speed", "builder")),
    *(f"{method}.speed" for method in ("combine", "experts", "bcmac", "bagging")),
    *(f"{method}.builder" for method in ("bcmac", "network")),
    "estimators.classifier_speed",
]


def studies(data):
    with_data = {"network.speed": [data], "forecasts.speed": [f"{data}/flusight"]} if data else {}
    for study, more in (dict.fromkeys(STUDIES, ()) | with_data).items():
        subprocess.run([sys.executable, "-m", f"benchmarks.{study}", *more], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--data", help="the folder that holds regression/ and flusight/")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    plt.switch_backend("Agg")
    for part in arguments.parts or PARTS:
        if part == "studies":
            studies(arguments.data)
        else:
            for job in import_module(f"benchmarks.features.{part}").jobs():
                report(job)


if __name__ == "__main__":
    main()
