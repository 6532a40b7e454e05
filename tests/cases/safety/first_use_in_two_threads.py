"""One thread unpickles a field while another, in the middle of a compilation, uses its own for the first time."""

import faulthandler
import pickle
import threading
import time

import taichi as ti

faulthandler.dump_traceback_later(60, exit=True)
ti.init(arch=ti.cpu, offline_cache=False)
saved, fresh, loaded = ti.field(ti.i32, 4), ti.field(ti.i32, 4), []
saved.fill(7)
data = pickle.dumps(saved)
loader = threading.Thread(target=lambda: loaded.append(pickle.loads(data)), daemon=True)


def let_the_other_thread_catch_up():
    loader.start()
    time.sleep(0.3)


@ti.kernel
def first_use():
    let_the_other_thread_catch_up()
    fresh[0] = 1


first_use()
loader.join()
assert (fresh[0], loaded[0][3]) == (1, 7)
