/* Memory that a program allocates or imports. */
#include "runtime.h"

#include <inttypes.h>

static void release_memory(Object *object) {
    Memory *memory = (Memory *)object;
    if (memory->address && !memory->is_imported) object->runtime->backend->release(memory->address);
    free(memory->mapped);
}

Memory *tiercel_allocate(Runtime *runtime, Class is, uint64_t size) {
    Memory *memory = tiercel_create(runtime, is, sizeof *memory, release_memory);
    if (!memory) return NULL;
    memory->size = size;
    if (runtime->backend->allocate(size, &memory->address)) return memory;
    tiercel_destroy(&memory->object);
    return NULL;
}

void tiercel_free(TiRuntime handle, Class is, const void *freed) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    Object *object = tiercel_find(runtime, is, freed);
    if (object) tiercel_destroy(object);
    tiercel_leave(runtime);
}

TiMemory ti_allocate_memory(TiRuntime handle, const TiMemoryAllocateInfo *wanted) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return NULL;
    Memory *memory = GIVEN(wanted) ? tiercel_allocate(runtime, IS_MEMORY, wanted->size) : NULL;
    TiMemory made = memory ? memory->object.handle : NULL;
    tiercel_leave(runtime);
    return made;
}

void ti_free_memory(TiRuntime runtime, TiMemory memory) { tiercel_free(runtime, IS_MEMORY, memory); }

static void *map(Runtime *runtime, Memory *memory) {
    const Backend *backend = runtime->backend;
    if (backend->is_on_host) return (void *)memory->address;
    if (memory->mapped) return memory->mapped;
    backend->wait(runtime); /* A kernel's error is set, and its memory can still be seen. */
    void *copy = tiercel_zeroed(1, memory->size);
    if (copy && backend->download(copy, memory->address, memory->size)) return memory->mapped = copy;
    free(copy);
    return NULL;
}

void *ti_map_memory(TiRuntime handle, TiMemory wanted) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return NULL;
    Memory *memory = tiercel_find(runtime, IS_MEMORY, wanted);
    void *start = memory ? map(runtime, memory) : NULL;
    tiercel_leave(runtime);
    return start;
}

void ti_unmap_memory(TiRuntime handle, TiMemory wanted) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    Memory *memory = tiercel_find(runtime, IS_MEMORY, wanted);
    if (memory && memory->mapped && runtime->backend->upload(memory->address, memory->mapped, memory->size)) {
        free(memory->mapped);
        memory->mapped = NULL;
    }
    tiercel_leave(runtime);
}

static bool locate(Runtime *runtime, const TiMemorySlice *slice, uint64_t *address) {
    Memory *memory = GIVEN(slice) ? tiercel_find(runtime, IS_MEMORY, slice->memory) : NULL;
    if (!memory) return false;
    *address = memory->address + slice->offset;
    return (slice->offset <= memory->size && slice->size <= memory->size - slice->offset) ||
           tiercel_fail(TI_ERROR_ARGUMENT_OUT_OF_RANGE, "%" PRIu64 " bytes from %" PRIu64 " on do not fit in %" PRIu64,
                        slice->size, slice->offset, memory->size);
}

void ti_copy_memory_device_to_device(TiRuntime handle, const TiMemorySlice *to, const TiMemorySlice *from) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    uint64_t target, source;
    if (locate(runtime, to, &target) && locate(runtime, from, &source)) {
        if (to->size == from->size)
            runtime->backend->copy(target, source, to->size);
        else
            tiercel_fail(TI_ERROR_INVALID_ARGUMENT, "the two slices of a copy must have the same size");
    }
    tiercel_leave(runtime);
}

static bool lies_there(const Runtime *runtime, bool on_host) {
    return runtime->backend->is_on_host == on_host ||
           tiercel_fail(TI_ERROR_INVALID_INTEROP, "this runtime's memory is not on the %s", on_host ? "CPU" : "GPU");
}

static TiMemory import(TiRuntime handle, bool on_host, void *start, size_t size) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return NULL;
    bool suits = lies_there(runtime, on_host) && GIVEN(start);
    Memory *memory = suits ? tiercel_create(runtime, IS_MEMORY, sizeof *memory, release_memory) : NULL;
    if (memory)
        *memory = (Memory){.object = memory->object, .address = (uintptr_t)start, .size = size, .is_imported = true};
    TiMemory made = memory ? memory->object.handle : NULL;
    tiercel_leave(runtime);
    return made;
}

TiMemory ti_import_cpu_memory(TiRuntime runtime, void *start, size_t size) {
    return import(runtime, true, start, size);
}

TiMemory ti_import_cuda_memory(TiRuntime runtime, void *start, size_t size) {
    return import(runtime, false, start, size);
}

static void export(TiRuntime handle, bool on_host, TiMemory wanted, void **start, uint64_t *size) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    Memory *memory = lies_there(runtime, on_host) ? tiercel_find(runtime, IS_MEMORY, wanted) : NULL;
    if (memory) {
        *start = (void *)memory->address;
        *size = memory->size;
    }
    tiercel_leave(runtime);
}

void ti_export_cpu_memory(TiRuntime runtime, TiMemory memory, TiCpuMemoryInteropInfo *place) {
    if (GIVEN(place)) export(runtime, true, memory, &place->ptr, &place->size);
}

void ti_export_cuda_memory(TiRuntime runtime, TiMemory memory, TiCudaMemoryInteropInfo *place) {
    if (GIVEN(place)) export(runtime, false, memory, &place->ptr, &place->size);
}
