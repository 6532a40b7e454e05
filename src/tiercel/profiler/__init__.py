"""Where the time and the memory go."""

from tiercel.profiler.compilation import clear_scoped_profiler_info, print_scoped_profiler_info, query_compile_times
from tiercel.profiler.kernel_profiler import (
    CuptiMetric,
    clear_kernel_profiler_info,
    collect_kernel_profiler_metrics,
    get_kernel_profiler_total_time,
    get_predefined_cupti_metrics,
    print_kernel_profiler_info,
    query_kernel_profiler_info,
    set_kernel_profiler_metrics,
    set_kernel_profiler_toolkit,
)
from tiercel.profiler.memory_profiler import print_memory_profiler_info, query_memory_use
from tiercel.profiler.trace import save_timeline

__all__ = [
    "CuptiMetric",
    "clear_kernel_profiler_info",
    "clear_scoped_profiler_info",
    "collect_kernel_profiler_metrics",
    "get_kernel_profiler_total_time",
    "get_predefined_cupti_metrics",
    "print_kernel_profiler_info",
    "print_memory_profiler_info",
    "print_scoped_profiler_info",
    "query_compile_times",
    "query_kernel_profiler_info",
    "query_memory_use",
    "save_timeline",
    "set_kernel_profiler_metrics",
    "set_kernel_profiler_toolkit",
]
