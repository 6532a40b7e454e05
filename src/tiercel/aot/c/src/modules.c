/* Loads modules, and finds kernels and graphs in them. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
enum { THIS_SYSTEM = SYSTEM_MACOS };
#else
enum { THIS_SYSTEM = SYSTEM_LINUX };
#endif

static void release_module(Object *object) {
    Module *module = (Module *)object;
    const Backend *backend = object->runtime->backend;
    if (module->code) {
        backend->unload(module);
        EACH(Entry, entry, module->contents.entries)
            if (entry->handle)
                tiercel_destroy(tiercel_find(NULL, entry->is_graph ? IS_GRAPH : IS_KERNEL, entry->handle));
        EACH(Region, region, module->contents.regions)
            if (region->address) backend->release(region->address);
    }
    tiercel_free_contents(&module->contents);
}

static bool load(Module *module, const char *file, size_t size) {
    const Runtime *runtime = module->object.runtime;
    Contents *contents = &module->contents;
    if (!tiercel_read_module(contents, file, size)) return false;
    if (contents->target != runtime->arch || (contents->system != SYSTEM_ANY && contents->system != THIS_SYSTEM))
        return tiercel_fail(TI_ERROR_INCOMPATIBLE_MODULE,
                            "the module is for another arch or system than this runtime: export it for this one");
    if (!runtime->backend->load(module)) return false;
    EACH(Region, region, contents->regions)
        if (!runtime->backend->allocate(region->size, &region->address) ||
            !runtime->backend->upload(region->address, region->contents.at, region->contents.count))
            return false;
    return true;
}

static bool load_bytes(Module *module, const void *bytes, size_t size) {
    char *file = GIVEN(bytes) ? tiercel_keep(&module->contents, 1, size) : NULL;
    return file && load(module, memcpy(file, bytes, size), size);
}

static bool load_path(Module *module, const void *path, size_t size) {
    if (!GIVEN(path)) return false;
    struct stat facts;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0 && !fstat(descriptor, &facts) && S_ISDIR(facts.st_mode)) {
        int folder = descriptor;
        descriptor = openat(folder, "module.tcm", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        close(folder);
    }
    FILE *stream = descriptor >= 0 && !fstat(descriptor, &facts) ? fdopen(descriptor, "rb") : NULL;
    if (!stream) {
        tiercel_fail(TI_ERROR_CORRUPTED_DATA, "there is no module to read at %s: %s", (const char *)path,
                     strerror(errno));
        if (descriptor >= 0) close(descriptor);
        return false;
    }
    char *file = tiercel_keep(&module->contents, 1, (size_t)facts.st_size);
    if (file) size = fread(file, 1, (size_t)facts.st_size, stream);
    fclose(stream);
    return file && load(module, file, size);
}

static TiAotModule make(TiRuntime handle, bool (*fill)(Module *, const void *, size_t), const void *source,
                        size_t size) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return NULL;
    Module *module = tiercel_create(runtime, IS_MODULE, sizeof *module, release_module);
    TiAotModule made = module && fill(module, source, size) ? module->object.handle : NULL;
    if (module && !made) tiercel_destroy(&module->object);
    tiercel_leave(runtime);
    return made;
}

TiAotModule ti_load_aot_module(TiRuntime runtime, const char *path) { return make(runtime, load_path, path, 0); }

TiAotModule ti_create_aot_module(TiRuntime runtime, const void *bytes, uint64_t size) {
    return make(runtime, load_bytes, bytes, size < PTRDIFF_MAX ? size : 0);
}

void ti_destroy_aot_module(TiAotModule handle) {
    Module *module = tiercel_enter(IS_MODULE, handle);
    if (!module) return;
    Runtime *runtime = module->object.runtime;
    tiercel_destroy(&module->object);
    tiercel_leave(runtime);
}

/* Sets aside all the room that its launches take. */
static void *prepare(Module *module, Entry *entry, Class is) {
    Contents *contents = &module->contents;
    EACH(Launch, launch, entry->launches) {
        size_t most = 0;
        EACH(const Form, form, contents->kernels.at[launch->kernel].forms)
            if (form->inputs.count + form->results.count > most) most = form->inputs.count + form->results.count;
        if (!(launch->slots = tiercel_keep(contents, MOST_HEAD_SLOTS + most, sizeof *launch->slots))) return NULL;
    }
    const TiArgument **given = tiercel_keep(contents, entry->arguments.count, sizeof *given);
    Callable *callable = given ? tiercel_create(module->object.runtime, is, sizeof *callable, NULL) : NULL;
    if (!callable) return NULL;
    *callable = (Callable){callable->object, module, entry, given};
    return entry->handle = callable->object.handle;
}

static void *look_up(Module *module, Class is, const char *name) {
    EACH(Entry, entry, module->contents.entries)
        if (entry->is_graph == (is == IS_GRAPH) && !strcmp(entry->name, name))
            return entry->handle ? entry->handle : prepare(module, entry, is);
    tiercel_fail(TI_ERROR_NAME_NOT_FOUND, "the module has no %s named %s", is == IS_GRAPH ? "graph" : "kernel", name);
    return NULL;
}

static void *get(TiAotModule handle, Class is, const char *name) {
    Module *module = tiercel_enter(IS_MODULE, handle);
    if (!module) return NULL;
    void *found = GIVEN(name) ? look_up(module, is, name) : NULL;
    tiercel_leave(module->object.runtime);
    return found;
}

TiKernel ti_get_aot_module_kernel(TiAotModule module, const char *name) { return get(module, IS_KERNEL, name); }

TiComputeGraph ti_get_aot_module_compute_graph(TiAotModule module, const char *name) {
    return get(module, IS_GRAPH, name);
}
