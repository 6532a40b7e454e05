/* Checks arguments, picks a form of each kernel, fills in its slots, and runs. */
#include "runtime.h"

#include <inttypes.h>

/* What a form that is not general takes at most. */
#define ORDINARY_BYTES ((UINT64_C(1) << 31) - 1)
#define ORDINARY_EXTENT (UINT32_C(1) << 30)

/* An argument that suits its parameter. */
typedef struct {
    uint64_t address, bytes, cell_bytes;
    const uint32_t *extents;
    /* Or else: */
    const void *numbers;
    uint64_t type;
} Taken;

typedef struct {
    const Runtime *runtime;
    const Kernel *kernel;
    const Parameter *parameter;
    const TiArgument *argument;
} Pair;

#define REFUSE(pair, format, ...)                                                                         \
    tiercel_fail(TI_ERROR_INVALID_ARGUMENT, "the argument `%s` of `%s` " format, (pair)->parameter->name, \
                 (pair)->kernel->name, __VA_ARGS__)

static uint64_t entries_of(const Parameter *parameter) {
    uint64_t entries = 1;
    EACH(const uint64_t, extent, parameter->element) entries *= *extent;
    return entries;
}

static bool take_numbers(const Pair *pair, Taken *taken) {
    const TiArgumentValue *value = &pair->argument->value;
    uint64_t count = 1, wanted = entries_of(pair->parameter);
    switch (pair->argument->type) {
        case TI_ARGUMENT_TYPE_I32:
            *taken = (Taken){.numbers = &value->i32, .type = TI_DATA_TYPE_I32};
            break;
        case TI_ARGUMENT_TYPE_F32:
            *taken = (Taken){.numbers = &value->f32, .type = TI_DATA_TYPE_F32};
            break;
        case TI_ARGUMENT_TYPE_SCALAR:
            *taken = (Taken){.numbers = &value->scalar.value, .type = value->scalar.type};
            if (taken->type == TI_DATA_TYPE_F16) taken->type = TI_DATA_TYPE_F32;
            break;
        case TI_ARGUMENT_TYPE_TENSOR:
            *taken = (Taken){.numbers = &value->tensor.contents.data, .type = value->tensor.type};
            count = value->tensor.contents.length;
            break;
        default:
            taken->type = TI_DATA_TYPE_UNKNOWN;
    }
    bool fits = tiercel_is_type(taken->type) && count == wanted &&
                count * tiercel_size_of(taken->type) <= sizeof(TiTensorValue) &&
                (tiercel_is_float(pair->parameter->type) || !tiercel_is_float(taken->type));
    return fits || REFUSE(pair, "takes %" PRIu64 " number(s) of %s", wanted, tiercel_name_of(pair->parameter->type));
}

/* Axes of length 1 make no difference. */
static bool is_same_element(const TiNdShape *given, Words wanted) {
    size_t k = 0, own = 0;
    for (;; k++, own++) {
        while (k < given->dim_count && given->dims[k] == 1) k++;
        while (own < wanted.count && wanted.at[own] == 1) own++;
        if (k == given->dim_count || own == wanted.count) return k == given->dim_count && own == wanted.count;
        if (given->dims[k] != wanted.at[own]) return false;
    }
}

static const Memory *take_ndarray(const Pair *pair, Taken *taken) {
    const Parameter *parameter = pair->parameter;
    const TiNdArray *array = &pair->argument->value.ndarray;
    if (pair->argument->type != TI_ARGUMENT_TYPE_NDARRAY || array->elem_type != parameter->type ||
        array->shape.dim_count != parameter->rank || array->elem_shape.dim_count > MOST_AXES ||
        !is_same_element(&array->elem_shape, parameter->element)) {
        REFUSE(pair, "takes an ndarray of %" PRIu64 " axes, whose elements are %" PRIu64 " number(s) of %s",
               parameter->rank, entries_of(parameter), tiercel_name_of(parameter->type));
        return NULL;
    }
    taken->extents = array->shape.dims;
    return tiercel_find(pair->runtime, IS_MEMORY, array->memory);
}

static const Memory *take_texture(const Pair *pair, Taken *taken) {
    bool is_texture = pair->argument->type == TI_ARGUMENT_TYPE_TEXTURE;
    const Memory *image =
        is_texture ? tiercel_find(pair->runtime, IS_IMAGE, pair->argument->value.texture.image) : NULL;
    if (is_texture && !image) return NULL;
    if (!image || image->rank != pair->parameter->rank || image->format != pair->parameter->format) {
        REFUSE(pair, "takes a texture of %" PRIu64 " dimension(s), in a format that it was exported for",
               pair->parameter->rank);
        return NULL;
    }
    taken->extents = image->extents;
    return image;
}

static bool take(const Pair *pair, Taken *taken) {
    const Parameter *parameter = pair->parameter;
    if (parameter->kind < KIND_NDARRAY) return take_numbers(pair, taken);
    const Memory *memory = (parameter->kind == KIND_NDARRAY ? take_ndarray : take_texture)(pair, taken);
    if (!memory) return false;
    size_t size = tiercel_size_of(parameter->type);
    bool is_too_long = false;
    taken->address = memory->address;
    taken->bytes = taken->cell_bytes = size * entries_of(parameter);
    for (uint64_t axis = 0; axis < parameter->rank; axis++)
        is_too_long |= taken->extents[axis] > INT32_MAX ||
                       __builtin_mul_overflow(taken->bytes, taken->extents[axis], &taken->bytes);
    if (is_too_long || taken->bytes > memory->size)
        return REFUSE(pair, "has a shape that does not fit in its memory of %" PRIu64 " bytes", memory->size);
    return taken->address % size == 0 || REFUSE(pair, "must be aligned to %zu bytes", size);
}

static bool needs_general(const Form *form, const Taken *taken) {
    const Parameter *parameters = form->parameters.at;
    for (size_t k = 0; k < form->parameters.count; k++) {
        if (parameters[k].kind < KIND_NDARRAY) continue;
        if (taken[k].bytes > ORDINARY_BYTES) return true;
        for (uint64_t axis = 0; axis < parameters[k].rank; axis++)
            if (taken[k].extents[axis] > ORDINARY_EXTENT) return true;
        for (size_t other = 0; other < k; other++)
            if (parameters[other].kind >= KIND_NDARRAY && (parameters[k].written || parameters[other].written) &&
                taken[k].address < taken[other].address + taken[other].bytes &&
                taken[other].address < taken[k].address + taken[k].bytes)
                return true;
    }
    return false;
}

static uint64_t slot_of(const Module *module, const Form *form, const Input *input, const Taken *all) {
    if (input->source == SOURCE_REGION) return module->contents.regions.at[input->owner].address;
    const Taken *taken = &all[input->owner];
    if (input->source == SOURCE_ADDRESS) return taken->address;
    if (input->source == SOURCE_EXTENT) return taken->extents[input->part];
    if (input->source == SOURCE_STRIDE) {
        uint64_t stride = taken->cell_bytes;
        for (uint64_t axis = input->part + 1; axis < form->parameters.at[input->owner].rank; axis++)
            stride *= taken->extents[axis];
        return stride;
    }
    const char *bytes = (const char *)taken->numbers + input->part * tiercel_size_of(taken->type);
    return tiercel_to_slot(tiercel_read_number(taken->type, bytes), input->type,
                           module->object.runtime->backend->is_on_host);
}

/* Forms differ in the formats of their textures, so only the last one's refusal stands. */
static bool has_these_formats(const Runtime *runtime, const Form *form, const Launch *launch,
                              const TiArgument **given) {
    for (size_t k = 0; k < form->parameters.count; k++) {
        const TiArgument *argument = given[launch->arguments.at[k]];
        if (form->parameters.at[k].kind != KIND_TEXTURE || argument->type != TI_ARGUMENT_TYPE_TEXTURE) continue;
        const Memory *image = tiercel_find(runtime, IS_IMAGE, argument->value.texture.image);
        if (image && image->format != form->parameters.at[k].format) return false;
    }
    return true;
}

static bool bind(const Module *module, Launch *launch, const TiArgument **given) {
    const Runtime *runtime = module->object.runtime;
    const Kernel *kernel = &module->contents.kernels.at[launch->kernel];
    Taken taken[launch->arguments.count + 1];
    EACH(Form, form, kernel->forms) {
        if (form + 1 < kernel->forms.at + kernel->forms.count && !has_these_formats(runtime, form, launch, given))
            continue;
        for (size_t k = 0; k < form->parameters.count; k++)
            if (!take(&(Pair){runtime, kernel, &form->parameters.at[k], given[launch->arguments.at[k]]}, &taken[k]))
                return false;
        if (!form->is_general && needs_general(form, taken)) continue;
        uint64_t *slot = launch->slots + runtime->backend->head_slots;
        EACH(const Input, input, form->inputs) *slot++ = slot_of(module, form, input, taken);
        launch->form = form;
        return true;
    }
    return tiercel_fail(TI_ERROR_CORRUPTED_DATA, "the module has no code for this call of `%s`", kernel->name);
}

static void run(const Callable *callable) {
    Module *module = callable->module;
    EACH(Launch, launch, callable->entry->launches)
        if (!bind(module, launch, callable->given)) return;
    EACH(const uint64_t, number, callable->entry->order) {
        const Launch *launch = &callable->entry->launches.at[*number];
        uint64_t seed = module->contents.seed;
        module->contents.seed += launch->form->draws;
        if (!module->object.runtime->backend->run(module, launch->form, launch->slots, seed)) return;
    }
}

static bool give_by_position(const Callable *kernel, uint32_t count, const TiArgument *list) {
    if (count != kernel->entry->arguments.count)
        return tiercel_fail(TI_ERROR_INVALID_ARGUMENT, "`%s` takes %zu argument(s), and is given %u",
                            kernel->entry->name, kernel->entry->arguments.count, count);
    for (uint32_t k = 0; k < count; k++) kernel->given[k] = &list[k];
    return true;
}

static bool give_by_name(const Callable *graph, uint32_t count, const TiNamedArgument *list) {
    const TiArgument **given = graph->given;
    EACH(String, name, graph->entry->arguments) {
        uint32_t k = 0;
        while (k < count && !(list[k].name && !strcmp(list[k].name, *name))) k++;
        if (k == count)
            return tiercel_fail(TI_ERROR_ARGUMENT_NOT_FOUND, "`%s` needs a value for `%s`", graph->entry->name, *name);
        *given++ = &list[k].argument;
    }
    return true;
}

void ti_launch_kernel(TiRuntime handle, TiKernel wanted, uint32_t count, const TiArgument *list) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    const Callable *kernel = tiercel_find(runtime, IS_KERNEL, wanted);
    if (kernel && (!count || GIVEN(list)) && give_by_position(kernel, count, list)) run(kernel);
    tiercel_leave(runtime);
}

void ti_launch_compute_graph(TiRuntime handle, TiComputeGraph wanted, uint32_t count, const TiNamedArgument *list) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    const Callable *graph = tiercel_find(runtime, IS_GRAPH, wanted);
    if (graph && (!count || GIVEN(list)) && give_by_name(graph, count, list)) run(graph);
    tiercel_leave(runtime);
}
