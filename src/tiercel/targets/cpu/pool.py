"""The thread pool, as native code that never takes the GIL.

The caller works too. Each thread starts with its own run of chunks, so it meets the same data from launch to
launch, and then takes what the others have left. An idle worker spins for a moment and then sleeps. A launch may
bring a team of OpenMP threads, which then take the workers' place.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tiercel.ir import DataType, Value, builder, ops
from tiercel.ir.types import i32, i64, u1
from tiercel.targets.cpu import abi
from tiercel.targets.cpu.abi import Frame, Host, Job, Private, Shared, Team, Thread
from tiercel.targets.cpu.native import (
    atomic_peek,
    call,
    drain,
    exchange,
    fetch_add,
    keeping_float_mode,
    pause,
    peek,
    poke,
    symbol,
)

_SPINS_BEFORE_SLEEP = 10_000
_SPINS_BEFORE_YIELD = 256
_MOST_SCRATCH = 1 << 30
_BYTES_DRAINED_PER_COST = 4
_DRAIN_CHUNK = 1 << 16
_DISMISSED = -1  # In place of a job.


def _shared(field: int) -> Value:
    return symbol(abi.SHARED_SYMBOL) + field


def _host(field: Host) -> Value:
    return peek(_shared(Shared.HOST + field))


def _thread(number: Value, field: Thread) -> Value:
    return _shared(Shared.THREADS + field) + number * abi.CACHE_LINE


def _spin_while(waiting: Callable[[], Value], most: int = i64.high) -> None:
    b = builder()
    with b.loop(b.const(i64, 0), most) as loop:
        loop.again = waiting()
        with b.when(loop.again):
            # The thread that is waited for may need this very core.
            due = (loop.index & _SPINS_BEFORE_YIELD - 1).eq(_SPINS_BEFORE_YIELD - 1)
            b.branch(due, lambda: call(_host(Host.YIELD), gives=None), pause)


@contextmanager
def _each_private(job: Value) -> Iterator[Value]:
    with builder().loop(0, peek(job + Job.PRIVATES)) as loop:
        yield job + Job.REST + loop.index * Private.SIZE


def work(job: Value, me: Value) -> None:
    b, threads, task = builder(), peek(job + Job.THREADS), peek(job + Job.TASK)
    with b.loop(0, threads) as victims, b.repeat() as claims:
        victim = me + victims.index
        victim = (victim < threads).select(victim, victim - threads)
        chunk = fetch_add(_thread(victim, Thread.NEXT), 1)
        claims.again = chunk < peek(_thread(victim, Thread.END))
        with b.when(claims.again):
            call("run_chunk", job, task, chunk, me)


def run_chunk(job: Value, task: Value, chunk: Value, me: Value) -> None:
    b = builder()
    # Private copies are drained even after a failure, so that the scratch memory is left zeroed.
    with b.when(atomic_peek(_shared(Shared.STOP)).eq(0) | task.eq(symbol("drain_privates"))):
        status = call(task, job, chunk, me, gives=i32).cast(i64)
        with b.when(status > atomic_peek(_shared(Shared.STOP))):
            exchange(_shared(Shared.STOP), status)


def worker(me: Value) -> None:
    b = builder()
    seen = b.variable(b.const(i64, 0))

    def nothing_new() -> Value:
        return atomic_peek(_shared(Shared.GENERATION)).eq(seen.get())

    with b.repeat() as rounds:
        _spin_while(nothing_new, _SPINS_BEFORE_SLEEP)
        with b.when(nothing_new()):
            exchange(_thread(me, Thread.ASLEEP), 1)
            # If a job came just now, whoever clears the flag first decides whether the lock gets released.
            (sleep,) = b.choose(
                nothing_new(), lambda: [b.const(u1, True)], lambda: [exchange(_thread(me, Thread.ASLEEP), 0).eq(0)]
            )
            with b.when(sleep):
                call(_host(Host.ACQUIRE), peek(_thread(me, Thread.WAKE)), 1)
        seen.set(atomic_peek(_shared(Shared.GENERATION)))
        fetch_add(_shared(Shared.BUSY), 1)
        job = atomic_peek(_shared(Shared.JOB))
        rounds.again = job.ne(_DISMISSED)
        with b.when(job.ne(0) & rounds.again), b.when(me < peek(job + Job.THREADS)):
            call("work", job, me)
        fetch_add(_shared(Shared.BUSY), -1)


def _team(job: Value) -> Value:
    return peek(peek(job + Job.FRAME) + Frame.TEAM)


def team_member(job: Value) -> None:
    me = call(peek(_team(job) + Team.NUMBER), gives=i32).cast(i64)
    with builder().when(me < peek(job + Job.THREADS)), keeping_float_mode():
        call("work", job, me)


def fork_and_join(job: Value) -> None:
    b, threads, chunks, team = builder(), peek(job + Job.THREADS), peek(job + Job.CHUNKS), _team(job)
    with b.loop(0, threads) as loop:
        poke(_thread(loop.index, Thread.NEXT), ops.QUOT(chunks * loop.index, threads))
        poke(_thread(loop.index, Thread.END), ops.QUOT(chunks * (loop.index + 1), threads))
    # Asking for less than the whole team would make the runtime end its other threads, and start them again later.
    b.branch(
        team.eq(0),
        lambda: _with_workers(job, threads),
        lambda: call(peek(team + Team.FORK), symbol("team_member"), job, 0, 0, gives=None),
    )


def _announce(job: Value | int, threads: Value) -> None:
    b = builder()
    exchange(_shared(Shared.JOB), job)
    fetch_add(_shared(Shared.GENERATION), 1)
    with b.loop(1, threads) as loop:
        asleep = _thread(loop.index, Thread.ASLEEP)
        with b.when(atomic_peek(asleep).ne(0)), b.when(exchange(asleep, 0).ne(0)):
            call(_host(Host.RELEASE), peek(_thread(loop.index, Thread.WAKE)))


def _with_workers(job: Value, threads: Value) -> None:
    _announce(job, threads)
    call("work", job, 0)
    exchange(_shared(Shared.JOB), 0)
    _spin_while(lambda: atomic_peek(_shared(Shared.BUSY)).ne(0))


def drain_privates(job: Value, chunk: Value, _: Value) -> None:
    """A task: adds one slice of every thread's copies to the real buffers, and zeroes it."""
    b, first = builder(), chunk * _DRAIN_CHUNK
    with _each_private(job) as private:
        kind, packed = peek(private + Private.TYPE), peek(private + Private.PARTS).ne(0)
        last = ops.MIN(peek(private + Private.BYTES), first + _DRAIN_CHUNK)
        with b.when(first < last), b.loop((~packed).cast(i64), peek(job + Job.THREADS)) as threads:
            copy = peek(job + Job.SCRATCH) + threads.index * peek(job + Job.SCRATCH_STRIDE)
            copy += peek(private + Private.OFFSET)
            for number, type in enumerate(abi.PRIVATE_TYPES):
                with b.when(kind.eq(number) & ~packed):
                    _drain_buffer(peek(private + Private.ADDRESS), copy, first, last, type)
                if type in abi.PACKED_TYPES:
                    with b.when(kind.eq(number) & packed):
                        _drain_pack(private, copy, first, last, type)


@contextmanager
def _every(step: int, first: Value, last: Value) -> Iterator[Value]:
    """Numbers the pieces of `step` bytes between two offsets."""
    with builder().loop(ops.QUOT(first, step), ops.QUOT(last, step)) as loop:
        yield loop.index


def _drain_buffer(target: Value, copy: Value, first: Value, last: Value, type: DataType) -> None:
    for begin, step in ((first, 64), (last & -64, type.size)):
        with _every(step, begin, last) as number:
            drain(target + number * step, copy + number * step, type, step // type.size)


def _drain_pack(private: Value, copy: Value, first: Value, last: Value, type: DataType) -> None:
    b, size = builder(), abi.PACK_WIDTH * type.size
    with _every(size, first, last) as number:
        cell = copy + number * size
        touched = functools.reduce(ops.OR, (peek(cell + k) for k in range(0, size, abi.SLOT))).ne(0)
        with b.when(touched), b.loop(0, peek(private + Private.PARTS)) as parts:
            entry = private + parts.index * abi.SLOT
            target = peek(entry + Private.PART_ADDRESSES) + number * peek(entry + Private.PART_STEPS)
            drain(target, cell + parts.index * type.size, type, 1)


def run(job: Value) -> Value:
    """Runs a job of several chunks in whichever way looks quickest, and gives its status."""
    b = builder()
    threads = ops.MIN(peek(job + Job.THREADS), peek(job + Job.CHUNKS))
    threads = ops.MIN(threads, _available(_team(job), threads))
    stride, largest = b.variable(b.const(i64, 0)), b.variable(b.const(i64, 0))
    with _each_private(job) as private:
        poke(private + Private.OFFSET, stride.get())
        stride.set(stride.get() + (peek(private + Private.BYTES) + 2 * abi.CACHE_LINE & -abi.CACHE_LINE))
        largest.set(ops.MAX(largest.get(), peek(private + Private.BYTES)))
    scratch = stride.get() * threads
    with_copies = (scratch <= _MOST_SCRATCH).select(scratch >> _BYTES_DRAINED_PER_COST.bit_length() - 1, i64.high)
    with_copies -= peek(job + Job.PACKING_GAIN)
    without = (threads > 1).select(peek(job + Job.PRIVATE_WORK), 0)
    extra = ops.MIN(with_copies, without) + (threads > 1).select(peek(job + Job.ATOMIC_WORK), 0)
    plain = peek(job + Job.WORK)

    def alone() -> None:
        with b.loop(0, peek(job + Job.CHUNKS)) as loop:
            call("run_chunk", job, peek(job + Job.TASK), loop.index, 0)

    def together() -> None:
        poke(job + Job.ALONE, threads.eq(1).cast(i64))
        poke(job + Job.THREADS, threads)
        with b.when(with_copies < without):
            poke(job + Job.SCRATCH, _zeroed(scratch))
            poke(job + Job.SCRATCH_STRIDE, stride.get())
        call("fork_and_join", job)
        with b.when(peek(job + Job.SCRATCH).ne(0)):
            poke(job + Job.TASK, symbol("drain_privates"))
            poke(job + Job.CHUNKS, (largest.get() >> _DRAIN_CHUNK.bit_length() - 1) + 1)
            b.branch(peek(job + Job.CHUNKS).eq(1), alone, lambda: call("fork_and_join", job))

    b.branch(extra < plain * (threads - 1), together, alone)
    return atomic_peek(_shared(Shared.STOP))


def _available(team: Value, wanted: Value) -> Value:
    """How many threads there are to be had."""
    b = builder()

    def workers() -> list[Value]:
        count, context = _shared(Shared.WORKERS), _host(Host.CONTEXT)
        with b.loop(peek(count), wanted) as loop:
            with b.when((lock := call(_host(Host.NEW_LOCK), context)).ne(0)):
                call(_host(Host.ACQUIRE), lock, 1)
                poke(_thread(loop.index, Thread.WAKE), lock)
                call(_host(Host.START_THREAD), context, symbol("worker"), loop.index, count, gives=None)
            loop.again = peek(count) > loop.index
        return [peek(count)]

    return b.choose(team.eq(0), workers, lambda: [call(peek(team + Team.SIZE), gives=i32).cast(i64)])[0]


def _zeroed(size: Value) -> Value:
    """The scratch memory, grown to `size` bytes; or 0 if there is not that much."""
    with builder().when(peek(_shared(Shared.SCRATCH_SIZE)) < size):
        call(_host(Host.FREE), peek(_shared(Shared.SCRATCH)), gives=None)
        fresh = call(_host(Host.CALLOC), size + abi.CACHE_LINE, 1)
        poke(_shared(Shared.SCRATCH), fresh)
        poke(_shared(Shared.SCRATCH_SIZE), fresh.eq(0).select(0, size))
    return peek(_shared(Shared.SCRATCH)) + (abi.CACHE_LINE - 1) & -abi.CACHE_LINE


def on_interrupt(signal_number: Value) -> None:
    """Stands in front of Python's SIGINT handler."""
    b, count = builder(), atomic_peek(_shared(Shared.INTERRUPTIBLE))
    with b.when(count.ne(0)):
        b.branch(
            count > peek(_shared(Shared.PATIENCE)),
            lambda: exchange(_shared(Shared.STOP), 1),
            lambda: exchange(_shared(Shared.INTERRUPTIBLE), count + 1),
        )
    call(peek(_shared(Shared.PYTHON_HANDLER)), signal_number, gives=None)


def tiercel_open(host: Value) -> None:
    """Readies the pool of an exported module."""
    for field in range(0, Host.SIZE, abi.SLOT):
        poke(_shared(Shared.HOST + field), peek(host + field))
    poke(_shared(Shared.RUN), symbol("run"))
    poke(_shared(Shared.WORKERS), 1)


def tiercel_close() -> None:
    """Tells the workers to end. The host waits for them before it unloads the code."""
    _announce(_DISMISSED, peek(_shared(Shared.WORKERS)))
    call(_host(Host.FREE), peek(_shared(Shared.SCRATCH)), gives=None)


POOL = (drain_privates, run_chunk, work, worker, team_member, fork_and_join, run)
