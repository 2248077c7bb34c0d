import os
import sys
from pathlib import Path

from accelkern.tracking.builds.cache import Cache
from accelkern.tracking.builds.layers import Layer


def add(cache, name):
    cache.make_room()
    (place := cache.folder / name).mkdir()
    cache.finish(place, {"name": name})
    cache.use(layer := Layer(Path(sys.executable), "3", place, ()))
    os.utime(place / "finished", (int(name), int(name)))
    return layer


def test_old_and_unfinished_layers_go_but_never_one_in_use(tmp_path):
    cache = Cache(tmp_path, kept=2)
    (tmp_path / "failed").mkdir()
    held = add(cache, "1")
    for name in "2345":
        add(cache, name)
    assert {place.name for place in tmp_path.iterdir()} == {held.prefix.name, "4", "5"}
    assert cache.latest_record() == {"name": "5"}
