/* Runs modules on this processor. Each brings its own thread pool, and gets threads and locks from here. */
#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HEAD_SLOTS = 7, MOST_THREADS = 256, ALIGNMENT = 64, ANY_THREAD_HAS = 64 << 10, LARGE_STACK = 64 << 20 };

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    bool is_held;
} Lock;

typedef struct {
    void *library;
    int descriptor; /* While it is open, no other library can get this one's path. */
    uint64_t most_threads, workspace;
    size_t lock_count, thread_count;
    Lock locks[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    /* Of the launch that is running: */
    const Form *form;
    const Message *failure;
    uint64_t *details;
} Code;

/* Memory. */

/* Generated code may read a little past the end of a field. */
static bool allocate(uint64_t size, uint64_t *address) {
    char *raw = size < PTRDIFF_MAX / 2 ? calloc(1, size + 2 * ALIGNMENT) : NULL;
    if (!raw) return tiercel_fail(TI_ERROR_OUT_OF_MEMORY, "there is no room for %" PRIu64 " bytes", size);
    *address = ((uintptr_t)raw + ALIGNMENT) & ~(uintptr_t)(ALIGNMENT - 1);
    ((char **)*address)[-1] = raw;
    return true;
}

static void release(uint64_t address) { free(((char **)address)[-1]); }

static bool copy(uint64_t to, uint64_t from, uint64_t size) { return memmove((void *)to, (void *)from, size); }

static bool upload(uint64_t to, const void *from, uint64_t size) { return copy(to, (uintptr_t)from, size); }

/* What a module's pool asks of its host. */

static void report(const uint64_t *frame, uint64_t site, const uint64_t *details) {
    Code *code = (Code *)frame[0];
    const Message *message = &code->form->messages.at[site], *none = NULL;
    if (message->meaning == MEANS_PRINT)
        tiercel_tell(message, details);
    else if (__atomic_compare_exchange_n(&code->failure, &none, message, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        memcpy(code->details, details, message->types.count * sizeof *details);
}

static bool start_with_large_stack(pthread_t *thread, void *(*function)(void *), void *argument) {
    pthread_attr_t traits;
    if (pthread_attr_init(&traits)) return false;
    bool has_started =
        !pthread_attr_setstacksize(&traits, LARGE_STACK) && !pthread_create(thread, &traits, function, argument);
    pthread_attr_destroy(&traits);
    return has_started;
}

static void start_thread(Code *code, void *(*function)(void *), uint64_t number, uint64_t *count) {
    if (start_with_large_stack(&code->threads[code->thread_count], function, (void *)number)) {
        code->thread_count++;
        *count = number + 1;
    }
}

static Lock *new_lock(Code *code) {
    if (code->lock_count == MOST_THREADS) return NULL;
    code->locks[code->lock_count] = (Lock){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false};
    return &code->locks[code->lock_count++];
}

static void acquire(Lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    while (lock->is_held) pthread_cond_wait(&lock->released, &lock->mutex);
    lock->is_held = true;
    pthread_mutex_unlock(&lock->mutex);
}

static void let_go(Lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    lock->is_held = false;
    pthread_cond_signal(&lock->released);
    pthread_mutex_unlock(&lock->mutex);
}

/* Loading. */

static uint64_t processor_level(void) {
#ifdef __x86_64__
#define HAS __builtin_cpu_supports
    if (!HAS("sse4.2") || !HAS("popcnt")) return 1;
    if (!HAS("avx2") || !HAS("fma") || !HAS("bmi2")) return 2;
    return HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl") ? 4 : 3;
#else
    return 0;
#endif
}

static uint64_t thread_limit(void) {
    const char *wish = getenv("TI_CPU_MAX_NUM_THREADS");
    long count = wish ? atol(wish) : 0;
#ifdef __linux__
    cpu_set_t allowed;
    if (count <= 0 && !sched_getaffinity(0, sizeof allowed, &allowed)) count = CPU_COUNT(&allowed);
#endif
    if (count <= 0) count = sysconf(_SC_NPROCESSORS_ONLN);
    return count < 1 ? 1 : count < MOST_THREADS ? (uint64_t)count : MOST_THREADS;
}

static bool open_library(Code *code, Bytes bytes) {
    char path[1024];
#ifdef __linux__
    code->descriptor = memfd_create("tiercel-module", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", code->descriptor);
#else
    snprintf(path, sizeof path, "%s/tiercel-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    code->descriptor = mkstemp(path);
#endif
    bool is_written = code->descriptor >= 0 && write(code->descriptor, bytes.at, bytes.count) == (ssize_t)bytes.count;
    if (!is_written)
        tiercel_fail(TI_ERROR_INVALID_STATE, "the module's code cannot be put in a file: %s", strerror(errno));
    else if (!(code->library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        tiercel_fail(TI_ERROR_INCOMPATIBLE_MODULE, "the module's code cannot be loaded here: %s", dlerror());
#ifndef __linux__
    if (code->descriptor >= 0) unlink(path);
#endif
    return code->library;
}

static void *find_function(const Code *code, const char *name) {
    void *function = dlsym(code->library, name);
    if (!function) tiercel_fail(TI_ERROR_CORRUPTED_DATA, "the module's code has no %s: export it again", name);
    return function;
}

static bool load(Module *module) {
    Contents *contents = &module->contents;
    const Library *best = NULL;
    EACH(const Library, library, contents->libraries)
        if (library->level <= processor_level() && (!best || library->level > best->level)) best = library;
    if (!best)
        return tiercel_fail(TI_ERROR_INCOMPATIBLE_MODULE,
                            "the module needs a later processor: export it with lower `caps`");
    Code *code = module->code = tiercel_keep(contents, 1, sizeof *code);
    void (*open_pool)(void **) = code && open_library(code, best->code) ? find_function(code, "tiercel_open") : NULL;
    if (!open_pool) return false;
    open_pool((void *[]){code, report, start_thread, new_lock, acquire, let_go, calloc, free, sched_yield});
    code->most_threads = thread_limit();
    size_t most_details = 0, workspace_bytes = 0;
    EACH(Kernel, kernel, contents->kernels)
        EACH(Form, form, kernel->forms) {
            if (!(form->loaded = find_function(code, form->code))) return false;
            if (form->workspace_bytes > workspace_bytes) workspace_bytes = form->workspace_bytes;
            EACH(const Message, message, form->messages)
                if (message->types.count > most_details) most_details = message->types.count;
        }
    code->details = tiercel_keep(contents, most_details, sizeof *code->details);
    return code->details && allocate(workspace_bytes, &code->workspace);
}

static void unload(Module *module) {
    Code *code = module->code;
    void (*close_pool)(void) = code->most_threads ? find_function(code, "tiercel_close") : NULL;
    if (close_pool) close_pool();
    for (size_t k = 0; k < code->thread_count; k++) pthread_join(code->threads[k], NULL);
    if (code->library) dlclose(code->library);
    if (code->descriptor >= 0) close(code->descriptor);
    if (code->workspace) release(code->workspace);
}

/* Running. */

static void *call(void *frame) {
    int (*function)(void *) = (*(Code **)frame)->form->loaded;
    return (void *)(intptr_t)function(frame);
}

static bool run(Module *module, Form *form, uint64_t *slots, uint64_t seed) {
    Code *code = module->code;
    memcpy(slots, (uint64_t[HEAD_SLOTS]){(uintptr_t)code, code->most_threads, seed, code->workspace}, HEAD_SLOTS * 8);
    code->form = form;
    code->failure = NULL;
    void *status;
    pthread_t thread;
    if (form->stack_bytes <= ANY_THREAD_HAS)
        status = call(slots);
    else if (!start_with_large_stack(&thread, call, slots) || pthread_join(thread, &status))
        return tiercel_fail(TI_ERROR_OUT_OF_MEMORY, "there is no room for a thread with a stack for this kernel");
    if (!status) return true;
    return tiercel_tell(code->failure ? code->failure : &form->messages.at[form->messages.count - 1], code->details);
}

static bool open_cpu(Runtime *runtime, uint32_t device) {
    (void)runtime;
    return !device || tiercel_fail(TI_ERROR_ARGUMENT_OUT_OF_RANGE, "the CPU is device 0, not %u", device);
}

const Backend tiercel_cpu = {
    .head_slots = HEAD_SLOTS,
    .is_on_host = true,
    .open = open_cpu,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .copy = copy,
    .load = load,
    .unload = unload,
    .run = run,
};
