/* Runs modules on an NVIDIA GPU, in the default stream of its primary context. The driver is loaded when needed. */
#include "runtime.h"

#include <dlfcn.h>

/* A launch's first slots. */
enum { STATUS, FRAME, SEED, LOG, STACK, NUMBER, HEAD_SLOTS };
enum { MOST_PARAMETERS = 512, LOG_WORDS = 1 << 20, RECURSION_BYTES = 8192, GRAIN = 16 };
enum { THREADS_IN_A_PROCESSOR = 2048, BALANCING = 16, SHARED_WITHOUT_ASKING = 48 << 10 };
/* The driver's own numbers. */
enum { NO_MEMORY = 2, PROCESSOR_COUNT = 16, MOST_DYNAMIC_SHARED = 8, STACK_LIMIT = 0 };

/* Each with the suffix of its symbol, and its parameters. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(cuInit, , unsigned) \
    X(cuDeviceGetCount, , int *) \
    X(cuDeviceGet, , int *, int) \
    X(cuDeviceGetAttribute, , int *, int, int) \
    X(cuDevicePrimaryCtxRetain, , void **, int) \
    X(cuDevicePrimaryCtxRelease, _v2, int) \
    X(cuCtxPushCurrent, _v2, void *) \
    X(cuCtxPopCurrent, _v2, void **) \
    X(cuCtxGetLimit, , size_t *, int) \
    X(cuCtxSetLimit, , int, size_t) \
    X(cuStreamSynchronize, , void *) \
    X(cuMemAlloc, _v2, uint64_t *, size_t) \
    X(cuMemFree, _v2, uint64_t) \
    X(cuMemsetD8, _v2, uint64_t, unsigned char, size_t) \
    X(cuMemcpyHtoD, _v2, uint64_t, const void *, size_t) \
    X(cuMemcpyDtoH, _v2, void *, uint64_t, size_t) \
    X(cuMemcpyDtoD, _v2, uint64_t, uint64_t, size_t) \
    X(cuModuleLoadData, , void **, const void *) \
    X(cuModuleUnload, , void *) \
    X(cuModuleGetFunction, , void **, void *, const char *) \
    X(cuFuncSetAttribute, , void *, int, int) \
    X(cuLaunchKernel, , void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      void *, void **, void **)
/* clang-format on */

#define DECLARE(name, version, ...) int (*name)(__VA_ARGS__);
static struct {
    DRIVER_FUNCTIONS(DECLARE)
} driver;

typedef struct {
    int device, processors;
    void *context;
    uint64_t status, log;
    LIST(Form *) forms; /* Those that are loaded, by their numbers from 1 on. */
} Gpu;

static bool succeeds(const char *name, int status) {
    return !status || tiercel_fail(status == NO_MEMORY ? TI_ERROR_OUT_OF_MEMORY : TI_ERROR_INVALID_STATE,
                                   "the CUDA driver's %s gave error %d", name, status);
}

#define CALL(name, ...) succeeds(#name, driver.name(__VA_ARGS__))

bool tiercel_has_gpu(void) {
    static void *library;
    if (!library && !(library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))) return false;
#define FIND(name, version, ...) \
    if (!(driver.name = dlsym(library, #name #version))) return false;
    DRIVER_FUNCTIONS(FIND)
    int count = 0;
    return !driver.cuInit(0) && !driver.cuDeviceGetCount(&count) && count;
}

/* Memory. */

static void release(uint64_t address) {
    driver.cuStreamSynchronize(NULL);
    driver.cuMemFree(address);
}

/* An atomic on a byte touches the whole word around it. */
static bool allocate(uint64_t size, uint64_t *address) {
    size = ((size < PTRDIFF_MAX ? size : PTRDIFF_MAX) / GRAIN + 1) * GRAIN;
    return CALL(cuMemAlloc, address, size) && CALL(cuMemsetD8, *address, 0, size);
}

static bool upload(uint64_t to, const void *from, uint64_t size) { return !size || CALL(cuMemcpyHtoD, to, from, size); }

static bool download(void *to, uint64_t from, uint64_t size) { return !size || CALL(cuMemcpyDtoH, to, from, size); }

static bool copy(uint64_t to, uint64_t from, uint64_t size) {
    if ((to > from ? to - from : from - to) >= size) return !size || CALL(cuMemcpyDtoD, to, from, size);
    void *between = tiercel_zeroed(1, size);
    bool is_done = between && download(between, from, size) && upload(to, between, size);
    free(between);
    return is_done;
}

/* The GPU. */

static bool enter(Runtime *runtime) { return CALL(cuCtxPushCurrent, ((Gpu *)runtime->device)->context); }

static void leave(void) {
    void *left;
    driver.cuCtxPopCurrent(&left);
}

static bool open_gpu(Runtime *runtime, uint32_t number) {
    Gpu gpu = {0};
    int count;
    if (!tiercel_has_gpu())
        return tiercel_fail(TI_ERROR_NOT_SUPPORTED, "there is no NVIDIA driver, or it finds no GPU");
    if (!CALL(cuDeviceGetCount, &count)) return false;
    if (number >= (uint32_t)count)
        return tiercel_fail(TI_ERROR_ARGUMENT_OUT_OF_RANGE, "there is no GPU %u: the driver lists %d", number, count);
    if (!CALL(cuDeviceGet, &gpu.device, (int)number) ||
        !CALL(cuDeviceGetAttribute, &gpu.processors, PROCESSOR_COUNT, gpu.device) ||
        !CALL(cuDevicePrimaryCtxRetain, &gpu.context, gpu.device))
        return false;
    if (CALL(cuCtxPushCurrent, gpu.context)) {
        if (allocate(8, &gpu.status) && (runtime->device = tiercel_zeroed(1, sizeof gpu)))
            *(Gpu *)runtime->device = gpu;
        else if (gpu.status)
            release(gpu.status);
        leave();
    }
    if (!runtime->device) driver.cuDevicePrimaryCtxRelease(gpu.device);
    return runtime->device;
}

static void close_gpu(Runtime *runtime) {
    Gpu *gpu = runtime->device;
    release(gpu->status);
    if (gpu->log) release(gpu->log);
    leave();
    driver.cuDevicePrimaryCtxRelease(gpu->device);
    free(gpu->forms.at);
    free(gpu);
}

/* The first launch that fails leaves its number in the status, and its site and details in its frame. */
static bool wait_for_gpu(Runtime *runtime) {
    const Gpu *gpu = runtime->device;
    uint64_t number;
    if (!download(&number, gpu->status, sizeof number)) return false;
    if (!number) return true;
    const Form *form = gpu->forms.at[number - 1];
    uint64_t size = form->workspace_bytes - form->failure_offset, *words = tiercel_zeroed(1, size);
    if (words && CALL(cuMemsetD8, gpu->status, 0, 8) && download(words, form->workspace + form->failure_offset, size))
        tiercel_tell(&form->messages.at[words[0] < form->messages.count ? words[0] : form->messages.count - 1],
                     words + 1);
    free(words);
    return false;
}

/* Code. The driver compiles each form at its first launch. */

static bool load(Module *module) {
    module->code = module;
    return true;
}

static void unload_form(Gpu *gpu, Form *form) {
    if (form->workspace) release(form->workspace);
    if (form->loaded) driver.cuModuleUnload(form->loaded);
    if (form->number) gpu->forms.at[form->number - 1] = NULL;
    form->workspace = form->number = 0;
    form->loaded = NULL;
}

static void unload(Module *module) {
    wait_for_gpu(module->object.runtime);
    EACH(Kernel, kernel, module->contents.kernels)
        EACH(Form, form, kernel->forms) unload_form(module->object.runtime->device, form);
}

static bool give_number(Gpu *gpu, Form *form) {
    size_t place = 0;
    while (place < gpu->forms.count && gpu->forms.at[place]) place++;
    if (place == gpu->forms.count) {
        Form **longer = tiercel_zeroed(2 * place + 8, sizeof *longer);
        if (!longer) return false;
        if (place) memcpy(longer, gpu->forms.at, place * sizeof *longer);
        free(gpu->forms.at);
        gpu->forms.at = longer;
        gpu->forms.count = 2 * place + 8;
    }
    gpu->forms.at[place] = form;
    form->number = place + 1;
    return true;
}

static bool load_form(Gpu *gpu, Form *form) {
    size_t stack, wanted = RECURSION_BYTES + form->stack_bytes;
    if (form->stack_bytes &&
        !(CALL(cuCtxGetLimit, &stack, STACK_LIMIT) && (stack >= wanted || CALL(cuCtxSetLimit, STACK_LIMIT, wanted))))
        return false;
    if (!allocate(form->workspace_bytes + 8 * (HEAD_SLOTS + form->inputs.count), &form->workspace) ||
        (form->steps.count && !CALL(cuModuleLoadData, &form->loaded, form->code)))
        return false;
    EACH(Step, step, form->steps) {
        if (*step->name && !CALL(cuModuleGetFunction, &step->function, form->loaded, step->name)) return false;
        if (step->shared_bytes > SHARED_WITHOUT_ASKING &&
            !CALL(cuFuncSetAttribute, step->function, MOST_DYNAMIC_SHARED, (int)step->shared_bytes))
            return false;
    }
    return give_number(gpu, form);
}

/* Running. */

static unsigned blocks_for(const Gpu *gpu, const Step *step, const uint64_t *inputs) {
    double threads = (double)gpu->processors * THREADS_IN_A_PROCESSOR, iterations = 1;
    if (step->knows_extents) {
        EACH(const Words, extent, step->extents) {
            uint64_t length = extent->at[0];
            for (size_t k = 1; k < extent->count; k++) length += extent->at[k] * inputs[k - 1];
            iterations *= (int64_t)length > 0 ? (double)length : 0;
        }
        if (!step->gathers) threads *= BALANCING;
        /* Threads that work together may count on there being one for each iteration. */
        if (step->cooperates || iterations < threads) threads = iterations;
    }
    uint64_t most = INT32_MAX / step->block_size;
    uint64_t blocks = threads < INT32_MAX ? ((uint64_t)threads + step->block_size - 1) / step->block_size : most;
    return (unsigned)(blocks < 1 ? 1 : blocks < most ? blocks : most);
}

static bool start(const Gpu *gpu, const Step *step, uint64_t *slots) {
    void *parameters[step->slots.count + 1];
    for (size_t k = 0; k < step->slots.count; k++) parameters[k] = &slots[step->slots.at[k]];
    return CALL(cuLaunchKernel, step->function, blocks_for(gpu, step, slots + HEAD_SLOTS), 1, 1,
                (unsigned)step->block_size, 1, 1, (unsigned)step->shared_bytes, NULL, parameters, NULL);
}

static bool run_steps(const Gpu *gpu, const Step *step, const Step *end, uint64_t *slots) {
    for (; step < end; step += 1 + step->count) {
        if (*step->name && !start(gpu, step, slots)) return false;
        while (!*step->name) {
            uint8_t again;
            uint64_t failed;
            if (!download(&again, slots[FRAME] + step->flag, 1) || !download(&failed, gpu->status, 8)) return false;
            if (!again || failed) break;
            if (!run_steps(gpu, step + 1, step + 1 + step->count, slots)) return false;
        }
    }
    return true;
}

/* The log's first word counts the others. Each print is its site, and then its details. */
static bool print_log(const Gpu *gpu, const Form *form) {
    uint64_t count, *words = NULL, place = 0, longest = 0;
    EACH(const Message, message, form->messages)
        if (message->types.count >= longest) longest = 1 + message->types.count;
    if (!download(&count, gpu->log, 8)) return false;
    uint64_t kept = count < LOG_WORDS ? count : LOG_WORDS - 1;
    bool is_read = (words = tiercel_zeroed(kept, 8)) && download(words, gpu->log + 8, 8 * kept);
    for (; is_read && place < count && place + longest < LOG_WORDS;
         place += 1 + form->messages.at[words[place]].types.count)
        tiercel_tell(&form->messages.at[words[place]], &words[place + 1]);
    free(words);
    if (is_read && place < count) fputs("tiercel: a kernel printed more than a launch has room for\n", stderr);
    return is_read && CALL(cuMemsetD8, gpu->log, 0, 8);
}

static bool run(Module *module, Form *form, uint64_t *slots, uint64_t seed) {
    Gpu *gpu = module->object.runtime->device;
    bool prints = false;
    EACH(const Message, message, form->messages) prints |= message->meaning == MEANS_PRINT;
    if (!form->number && !load_form(gpu, form)) {
        unload_form(gpu, form);
        return false;
    }
    if (prints && !gpu->log && !allocate(8 * LOG_WORDS, &gpu->log)) return false;
    const uint64_t head[] = {[STATUS] = gpu->status,
                             [FRAME] = form->workspace,
                             [SEED] = seed,
                             [LOG] = gpu->log,
                             [STACK] = form->stack_bytes ? RECURSION_BYTES : INT64_MAX,
                             [NUMBER] = form->number};
    memcpy(slots, head, sizeof head);
    /* With more slots than a launch can pass, tasks read them from behind the frame. */
    size_t count = HEAD_SLOTS + form->inputs.count;
    if (count > MOST_PARAMETERS && !upload(form->workspace + form->workspace_bytes, slots, 8 * count)) return false;
    return run_steps(gpu, form->steps.at, form->steps.at + form->steps.count, slots) &&
           (!prints || print_log(gpu, form));
}

const Backend tiercel_cuda = {
    .head_slots = HEAD_SLOTS,
    .open = open_gpu,
    .close = close_gpu,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .copy = copy,
    .load = load,
    .unload = unload,
    .run = run,
    .wait = wait_for_gpu,
};
