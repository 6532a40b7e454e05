/* Runtimes. */
#include "runtime.h"

#ifdef __x86_64__
static const TiArch host_arch = TI_ARCH_X64;
#else
static const TiArch host_arch = TI_ARCH_ARM64;
#endif

uint32_t ti_get_version(void) { return TI_C_API_VERSION; }

static void hand_out(uint32_t *count, void *list, const void *items, size_t all, size_t size) {
    if (list && all) memcpy(list, items, (*count < all ? *count : all) * size);
    *count = (uint32_t)all;
}

void ti_get_available_archs(uint32_t *count, TiArch *list) {
    const TiArch archs[] = {host_arch, TI_ARCH_CUDA};
    tiercel_lock();
    if (GIVEN(count)) hand_out(count, list, archs, 1 + tiercel_has_gpu(), sizeof *list);
    tiercel_unlock();
}

static void release_runtime(Object *object) {
    Runtime *runtime = (Runtime *)object;
    if (runtime->device) runtime->backend->close(runtime);
    free(runtime->capabilities.at);
}

TiRuntime ti_create_runtime(TiArch arch, uint32_t device) {
    if (arch != host_arch && arch != TI_ARCH_CUDA) {
        tiercel_fail(TI_ERROR_NOT_SUPPORTED, "there is no runtime for arch %d: use this processor's, or CUDA", arch);
        return NULL;
    }
    tiercel_lock();
    TiRuntime handle = NULL;
    Runtime *runtime = tiercel_create(NULL, IS_RUNTIME, sizeof *runtime, release_runtime);
    if (runtime) {
        runtime->arch = arch;
        runtime->backend = arch == TI_ARCH_CUDA ? &tiercel_cuda : &tiercel_cpu;
        if (runtime->backend->open(runtime, device))
            handle = runtime->object.handle;
        else
            tiercel_destroy(&runtime->object);
    }
    tiercel_unlock();
    return handle;
}

void ti_destroy_runtime(TiRuntime handle) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    tiercel_destroy(&runtime->object); /* Closing a backend also leaves it. */
    tiercel_unlock();
}

void ti_set_runtime_capabilities_ext(TiRuntime handle, uint32_t count, const TiCapabilityLevelInfo *list) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    TiCapabilityLevelInfo *copy = !count || GIVEN(list) ? tiercel_zeroed(count, sizeof *copy) : NULL;
    if (copy) {
        if (count) memcpy(copy, list, count * sizeof *copy);
        free(runtime->capabilities.at);
        runtime->capabilities.at = copy;
        runtime->capabilities.count = count;
    }
    tiercel_leave(runtime);
}

void ti_get_runtime_capabilities(TiRuntime handle, uint32_t *count, TiCapabilityLevelInfo *list) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    if (GIVEN(count)) hand_out(count, list, runtime->capabilities.at, runtime->capabilities.count, sizeof *list);
    tiercel_leave(runtime);
}

/* Launches are never held back. */
void ti_flush(TiRuntime handle) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (runtime) tiercel_leave(runtime);
}

void ti_wait(TiRuntime handle) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    if (runtime->backend->wait) runtime->backend->wait(runtime);
    tiercel_leave(runtime);
}
