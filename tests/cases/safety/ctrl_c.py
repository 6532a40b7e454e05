"""Ctrl-C during an endless kernel loop, serial or parallel, raises KeyboardInterrupt.
The next launch works."""

import signal
import subprocess
import sys
import time


def child(mode):
    # A process started in the background inherits an ignored SIGINT; a terminal's does not.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    import taichi as ti

    ti.init(arch=ti.cpu)
    steps = ti.field(ti.i32, shape=4096)

    @ti.func
    def collatz(start):
        n = start
        count = 0
        while n != 1:  # Never ends for 0.
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        return count

    @ti.kernel
    def serial(start: ti.i32):
        steps[0] = collatz(start)

    @ti.kernel
    def parallel(start: ti.i32):
        for i in steps:
            steps[i] = collatz(start)

    kernel = {"serial": serial, "parallel": parallel}[mode]
    kernel(27)
    assert steps[0] == 111
    try:
        print("launching", flush=True)
        kernel(0)
    except KeyboardInterrupt:
        kernel(6)
        assert steps[0] == 8
    else:
        raise AssertionError("the endless loop ended")


def interrupt(mode):
    with subprocess.Popen([sys.executable, __file__, mode], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "launching\n" in process.stdout, f"{mode}: the child never reached the loop"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=120) == 0, f"{mode}: the child ended with {process.returncode}"
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{mode}: still running after SIGINT") from None
        finally:
            process.kill()


if len(sys.argv) > 1:
    child(sys.argv[1])
else:
    interrupt("serial")
    interrupt("parallel")
