"""Jobs that worker processes can import, and that kill them."""

import math
import os
import time


def root_after_one_death(marker, x):
    if x == 7 and not marker.exists():
        marker.touch()
        os._exit(1)
    return math.sqrt(x)


def root_outside_workers(parent, x):
    if x == 7 and os.getpid() != parent:
        os._exit(1)
    return math.sqrt(x)


def slow_root(x):
    time.sleep(0.02)
    return math.sqrt(x)
