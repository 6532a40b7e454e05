/* Images. Their texels lie as an array indexed [x][y][z]. */
#include "runtime.h"

enum { LONGEST_SIDE = 1 << 24 };

static uint64_t texel_size(TiFormat format) {
    static const uint8_t narrow[] = {0, 1, 2, 4, 4, 4, 4, 1, 2, 4, 1, 2, 4};
    if ((unsigned)format > TI_FORMAT_DEPTH32F) return 0;
    if (format < TI_FORMAT_R16) return narrow[format];
    if (format >= TI_FORMAT_DEPTH16) return format == TI_FORMAT_DEPTH16 ? 2 : 4;
    return (format < TI_FORMAT_R32U ? 2 : 4) * (1 + (format - TI_FORMAT_R16) % 4); /* R, RG, RGB and RGBA in turn. */
}

static Memory *allocate_image(Runtime *runtime, const TiImageAllocateInfo *wanted) {
    const uint32_t extents[] = {wanted->extent.width, wanted->extent.height, wanted->extent.depth};
    uint32_t rank = 1 + (uint32_t)wanted->dimension;
    uint64_t size = texel_size(wanted->format);
    if (rank - 1 > TI_IMAGE_DIMENSION_3D || wanted->extent.array_layer_count > 1 || wanted->mip_level_count > 1 ||
        !size) {
        tiercel_fail(TI_ERROR_NOT_SUPPORTED, "an image has 1, 2 or 3 dimensions, a format, one layer and one level");
        return NULL;
    }
    for (uint32_t axis = 0; axis < 3; axis++)
        if (extents[axis] - 1 >= (axis < rank ? LONGEST_SIDE : 1) ||
            __builtin_mul_overflow(size, extents[axis], &size)) {
            tiercel_fail(TI_ERROR_ARGUMENT_OUT_OF_RANGE, "the sides of an image go from 1 to %d, and unused ones are 1",
                         LONGEST_SIDE);
            return NULL;
        }
    Memory *image = tiercel_allocate(runtime, IS_IMAGE, size);
    if (image) {
        image->rank = rank;
        image->format = wanted->format;
        memcpy(image->extents, extents, sizeof extents);
    }
    return image;
}

TiImage ti_allocate_image(TiRuntime handle, const TiImageAllocateInfo *wanted) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return NULL;
    Memory *image = GIVEN(wanted) ? allocate_image(runtime, wanted) : NULL;
    TiImage made = image ? image->object.handle : NULL;
    tiercel_leave(runtime);
    return made;
}

void ti_free_image(TiRuntime runtime, TiImage image) { tiercel_free(runtime, IS_IMAGE, image); }

typedef struct {
    Memory *image;
    uint64_t address, strides[3], extents[3];
} Box;

static bool locate(Runtime *runtime, const TiImageSlice *slice, Box *box) {
    Memory *image = GIVEN(slice) ? tiercel_find(runtime, IS_IMAGE, slice->image) : NULL;
    if (!image) return false;
    const uint64_t starts[] = {slice->offset.x, slice->offset.y, slice->offset.z};
    *box = (Box){image, image->address, {0}, {slice->extent.width, slice->extent.height, slice->extent.depth}};
    bool fits = !slice->mip_level && !slice->offset.array_layer_offset && slice->extent.array_layer_count <= 1;
    uint64_t stride = texel_size(image->format);
    for (int axis = 2; axis >= 0; stride *= image->extents[axis--]) {
        fits &= starts[axis] + box->extents[axis] <= image->extents[axis];
        box->strides[axis] = stride;
        box->address += starts[axis] * stride;
    }
    return fits || tiercel_fail(TI_ERROR_ARGUMENT_OUT_OF_RANGE, "a slice reaches outside its image");
}

static bool copy_box(const Backend *backend, const Box *to, const Box *from, int axis, uint64_t target,
                     uint64_t source) {
    bool is_one_run = true;
    for (int inner = axis + 1; inner < 3; inner++)
        is_one_run &=
            to->extents[inner] == to->image->extents[inner] && to->extents[inner] == from->image->extents[inner];
    if (is_one_run) return backend->copy(target, source, to->extents[axis] * to->strides[axis]);
    for (uint64_t k = 0; k < to->extents[axis]; k++) {
        uint64_t row = target > source ? to->extents[axis] - 1 - k : k; /* The boxes may overlap. */
        if (!copy_box(backend, to, from, axis + 1, target + row * to->strides[axis],
                      source + row * from->strides[axis]))
            return false;
    }
    return true;
}

void ti_copy_image_device_to_device(TiRuntime handle, const TiImageSlice *to, const TiImageSlice *from) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    Box target, source;
    if (locate(runtime, to, &target) && locate(runtime, from, &source)) {
        if (memcmp(target.extents, source.extents, sizeof target.extents) || target.strides[2] != source.strides[2])
            tiercel_fail(TI_ERROR_INVALID_ARGUMENT,
                         "the two slices of a copy must have the same extent and texel size");
        else
            copy_box(runtime->backend, &target, &source, 0, target.address, source.address);
    }
    tiercel_leave(runtime);
}

void ti_transition_image(TiRuntime handle, TiImage image, TiImageLayout layout) {
    Runtime *runtime = tiercel_enter(IS_RUNTIME, handle);
    if (!runtime) return;
    if (tiercel_find(runtime, IS_IMAGE, image) && (unsigned)layout > TI_IMAGE_LAYOUT_PRESENT_SRC)
        tiercel_fail(TI_ERROR_ARGUMENT_OUT_OF_RANGE, "there is no image layout %d", layout);
    tiercel_leave(runtime);
}

void ti_track_image_ext(TiRuntime runtime, TiImage image, TiImageLayout layout) {
    ti_transition_image(runtime, image, layout);
}

TiSampler ti_create_sampler(TiRuntime runtime, const TiSamplerCreateInfo *wanted) {
    (void)runtime, (void)wanted;
    tiercel_fail(TI_ERROR_NOT_SUPPORTED, "sampling is compiled into each kernel: pass TI_NULL_HANDLE as the sampler");
    return NULL;
}

void ti_destroy_sampler(TiRuntime runtime, TiSampler sampler) {
    (void)runtime;
    if (sampler) tiercel_fail(TI_ERROR_INVALID_ARGUMENT, "this is no sampler");
}
