"""Tasks for the tests of clusters, in a module that worker processes can import."""

import os
import time
import uuid
from pathlib import Path


class Traced:
    """Leaves a file in `folder`, named after the process, each time that it is unpickled."""

    def __init__(self, folder, seconds=0.0):
        self.folder, self.seconds = Path(folder), seconds

    def __setstate__(self, state):
        vars(self).update(state)
        (self.folder / f"{os.getpid()}.{uuid.uuid4().hex}").touch()

    def arrivals(self):
        return sorted(int(path.stem) for path in self.folder.iterdir())


def list_items(shared, first, count, run):
    for _ in range(count):
        time.sleep(shared.seconds)
        run.advance(1)
    return list(range(first, first + count)), os.getpid()


def never_finish(events, first, count, run):
    started, stopped = events
    started.set()
    try:
        while True:
            time.sleep(0.01)
            run.advance(0)
    finally:
        stopped.set()
