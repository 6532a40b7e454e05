/* Tiercel's C API. It has the names and the layouts of Taichi's, so programs written for either run on this runtime.
 *
 * A call that fails sets the calling thread's last error, changes nothing, and gives a null handle if it gives one.
 * Any thread may make any call; calls take turns. */
#ifndef TAICHI_H
#define TAICHI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TI_C_API_VERSION 1007004
#define TI_DLL_EXPORT __attribute__((visibility("default")))
#define TI_API_CALL

enum { TI_FALSE, TI_TRUE };
#define TI_NULL_HANDLE 0
typedef uint32_t TiBool, TiFlags, TiMemoryUsageFlags, TiImageUsageFlags;

#define TI_HANDLE(name) typedef struct name##_t *name
TI_HANDLE(TiRuntime);
TI_HANDLE(TiMemory);
TI_HANDLE(TiImage);
TI_HANDLE(TiSampler);
TI_HANDLE(TiAotModule);
TI_HANDLE(TiKernel);
TI_HANDLE(TiComputeGraph);
#undef TI_HANDLE

/* Errors. One stays until it is replaced, or cleared by setting TI_ERROR_SUCCESS. */

typedef enum TiError {
    TI_ERROR_SUCCESS = 0, TI_ERROR_NOT_SUPPORTED = -1, TI_ERROR_CORRUPTED_DATA = -2, TI_ERROR_NAME_NOT_FOUND = -3,
    TI_ERROR_INVALID_ARGUMENT = -4, TI_ERROR_ARGUMENT_NULL = -5, TI_ERROR_ARGUMENT_OUT_OF_RANGE = -6,
    TI_ERROR_ARGUMENT_NOT_FOUND = -7, TI_ERROR_INVALID_INTEROP = -8, TI_ERROR_INVALID_STATE = -9,
    TI_ERROR_INCOMPATIBLE_MODULE = -10, TI_ERROR_OUT_OF_MEMORY = -11, TI_ERROR_MAX_ENUM = 0x7fffffff
} TiError;

/* Takes the room in `text`, and gives back the length of the whole message with its terminator. Both may be null. */
TI_DLL_EXPORT TiError ti_get_last_error(uint64_t *size, char *text);
TI_DLL_EXPORT void ti_set_last_error(TiError code, const char *text);

/* Runtimes. Each list function takes the room in its list, which may be null, and gives back the whole count. */

typedef enum TiArch {
    TI_ARCH_RESERVED = 0, TI_ARCH_VULKAN, TI_ARCH_METAL, TI_ARCH_CUDA, TI_ARCH_X64, TI_ARCH_ARM64, TI_ARCH_OPENGL,
    TI_ARCH_GLES, TI_ARCH_MAX_ENUM = 0x7fffffff
} TiArch;

/* These describe SPIR-V. A runtime remembers them, and they have no effect. */
typedef enum TiCapability {
    TI_CAPABILITY_RESERVED = 0, TI_CAPABILITY_SPIRV_VERSION, TI_CAPABILITY_SPIRV_HAS_INT8,
    TI_CAPABILITY_SPIRV_HAS_INT16, TI_CAPABILITY_SPIRV_HAS_INT64, TI_CAPABILITY_SPIRV_HAS_FLOAT16,
    TI_CAPABILITY_SPIRV_HAS_FLOAT64, TI_CAPABILITY_SPIRV_HAS_ATOMIC_INT64,
    TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT16, TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT16_ADD,
    TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT16_MINMAX, TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT,
    TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT_ADD, TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT_MINMAX,
    TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT64, TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT64_ADD,
    TI_CAPABILITY_SPIRV_HAS_ATOMIC_FLOAT64_MINMAX, TI_CAPABILITY_SPIRV_HAS_VARIABLE_PTR,
    TI_CAPABILITY_SPIRV_HAS_PHYSICAL_STORAGE_BUFFER, TI_CAPABILITY_SPIRV_HAS_SUBGROUP_BASIC,
    TI_CAPABILITY_SPIRV_HAS_SUBGROUP_VOTE, TI_CAPABILITY_SPIRV_HAS_SUBGROUP_ARITHMETIC,
    TI_CAPABILITY_SPIRV_HAS_SUBGROUP_BALLOT, TI_CAPABILITY_SPIRV_HAS_NON_SEMANTIC_INFO,
    TI_CAPABILITY_SPIRV_HAS_NO_INTEGER_WRAP_DECORATION, TI_CAPABILITY_MAX_ENUM = 0x7fffffff
} TiCapability;
typedef struct TiCapabilityLevelInfo { TiCapability capability; uint32_t level; } TiCapabilityLevelInfo;

TI_DLL_EXPORT uint32_t ti_get_version(void);
TI_DLL_EXPORT void ti_get_available_archs(uint32_t *count, TiArch *list);
TI_DLL_EXPORT TiRuntime ti_create_runtime(TiArch arch, uint32_t device);
/* Also frees all that was made through it. */
TI_DLL_EXPORT void ti_destroy_runtime(TiRuntime runtime);
TI_DLL_EXPORT void ti_set_runtime_capabilities_ext(TiRuntime runtime, uint32_t count, const TiCapabilityLevelInfo *list);
TI_DLL_EXPORT void ti_get_runtime_capabilities(TiRuntime runtime, uint32_t *count, TiCapabilityLevelInfo *list);
TI_DLL_EXPORT void ti_flush(TiRuntime runtime);
/* On a GPU, this is where the error of a kernel is set. */
TI_DLL_EXPORT void ti_wait(TiRuntime runtime);

/* Memory. It starts as zeros, and can be mapped whatever its flags say. */

typedef enum TiMemoryUsageFlagBits {
    TI_MEMORY_USAGE_STORAGE_BIT = 1, TI_MEMORY_USAGE_UNIFORM_BIT = 2, TI_MEMORY_USAGE_VERTEX_BIT = 4,
    TI_MEMORY_USAGE_INDEX_BIT = 8
} TiMemoryUsageFlagBits;
typedef struct TiMemoryAllocateInfo {
    uint64_t size;
    TiBool host_write, host_read, export_sharing;
    TiMemoryUsageFlags usage;
} TiMemoryAllocateInfo;
typedef struct TiMemorySlice { TiMemory memory; uint64_t offset, size; } TiMemorySlice;
typedef struct TiCpuMemoryInteropInfo { void *ptr; uint64_t size; } TiCpuMemoryInteropInfo;
typedef struct TiCudaMemoryInteropInfo { void *ptr; uint64_t size; } TiCudaMemoryInteropInfo;

TI_DLL_EXPORT TiMemory ti_allocate_memory(TiRuntime runtime, const TiMemoryAllocateInfo *wanted);
TI_DLL_EXPORT void ti_free_memory(TiRuntime runtime, TiMemory memory);
/* On a GPU it gives a copy, which unmapping writes back. */
TI_DLL_EXPORT void *ti_map_memory(TiRuntime runtime, TiMemory memory);
TI_DLL_EXPORT void ti_unmap_memory(TiRuntime runtime, TiMemory memory);
TI_DLL_EXPORT void ti_copy_memory_device_to_device(TiRuntime runtime, const TiMemorySlice *to, const TiMemorySlice *from);
/* Imported bytes are used in place, and stay the caller's. */
TI_DLL_EXPORT TiMemory ti_import_cpu_memory(TiRuntime runtime, void *start, size_t size);
TI_DLL_EXPORT TiMemory ti_import_cuda_memory(TiRuntime runtime, void *start, size_t size);
TI_DLL_EXPORT void ti_export_cpu_memory(TiRuntime runtime, TiMemory memory, TiCpuMemoryInteropInfo *place);
TI_DLL_EXPORT void ti_export_cuda_memory(TiRuntime runtime, TiMemory memory, TiCudaMemoryInteropInfo *place);

/* Images, of one layer and one level of detail. Layouts have no effect, and there are no samplers of one's own. */

typedef enum TiFormat {
    TI_FORMAT_UNKNOWN = 0, TI_FORMAT_R8, TI_FORMAT_RG8, TI_FORMAT_RGBA8, TI_FORMAT_RGBA8SRGB, TI_FORMAT_BGRA8,
    TI_FORMAT_BGRA8SRGB, TI_FORMAT_R8U, TI_FORMAT_RG8U, TI_FORMAT_RGBA8U, TI_FORMAT_R8I, TI_FORMAT_RG8I,
    TI_FORMAT_RGBA8I, TI_FORMAT_R16, TI_FORMAT_RG16, TI_FORMAT_RGB16, TI_FORMAT_RGBA16, TI_FORMAT_R16U,
    TI_FORMAT_RG16U, TI_FORMAT_RGB16U, TI_FORMAT_RGBA16U, TI_FORMAT_R16I, TI_FORMAT_RG16I, TI_FORMAT_RGB16I,
    TI_FORMAT_RGBA16I, TI_FORMAT_R16F, TI_FORMAT_RG16F, TI_FORMAT_RGB16F, TI_FORMAT_RGBA16F, TI_FORMAT_R32U,
    TI_FORMAT_RG32U, TI_FORMAT_RGB32U, TI_FORMAT_RGBA32U, TI_FORMAT_R32I, TI_FORMAT_RG32I, TI_FORMAT_RGB32I,
    TI_FORMAT_RGBA32I, TI_FORMAT_R32F, TI_FORMAT_RG32F, TI_FORMAT_RGB32F, TI_FORMAT_RGBA32F, TI_FORMAT_DEPTH16,
    TI_FORMAT_DEPTH24STENCIL8, TI_FORMAT_DEPTH32F, TI_FORMAT_MAX_ENUM = 0x7fffffff
} TiFormat;
typedef enum TiImageDimension {
    TI_IMAGE_DIMENSION_1D = 0, TI_IMAGE_DIMENSION_2D, TI_IMAGE_DIMENSION_3D, TI_IMAGE_DIMENSION_1D_ARRAY,
    TI_IMAGE_DIMENSION_2D_ARRAY, TI_IMAGE_DIMENSION_CUBE, TI_IMAGE_DIMENSION_MAX_ENUM = 0x7fffffff
} TiImageDimension;
typedef enum TiImageLayout {
    TI_IMAGE_LAYOUT_UNDEFINED = 0, TI_IMAGE_LAYOUT_SHADER_READ, TI_IMAGE_LAYOUT_SHADER_WRITE,
    TI_IMAGE_LAYOUT_SHADER_READ_WRITE, TI_IMAGE_LAYOUT_COLOR_ATTACHMENT, TI_IMAGE_LAYOUT_COLOR_ATTACHMENT_READ,
    TI_IMAGE_LAYOUT_DEPTH_ATTACHMENT, TI_IMAGE_LAYOUT_DEPTH_ATTACHMENT_READ, TI_IMAGE_LAYOUT_TRANSFER_DST,
    TI_IMAGE_LAYOUT_TRANSFER_SRC, TI_IMAGE_LAYOUT_PRESENT_SRC, TI_IMAGE_LAYOUT_MAX_ENUM = 0x7fffffff
} TiImageLayout;
typedef enum TiFilter {
    TI_FILTER_NEAREST = 0, TI_FILTER_LINEAR, TI_FILTER_MAX_ENUM = 0x7fffffff
} TiFilter;
typedef enum TiAddressMode {
    TI_ADDRESS_MODE_REPEAT = 0, TI_ADDRESS_MODE_MIRRORED_REPEAT, TI_ADDRESS_MODE_CLAMP_TO_EDGE,
    TI_ADDRESS_MODE_MAX_ENUM = 0x7fffffff
} TiAddressMode;
typedef enum TiImageUsageFlagBits {
    TI_IMAGE_USAGE_STORAGE_BIT = 1, TI_IMAGE_USAGE_SAMPLED_BIT = 2, TI_IMAGE_USAGE_ATTACHMENT_BIT = 4
} TiImageUsageFlagBits;
typedef struct TiImageOffset { uint32_t x, y, z, array_layer_offset; } TiImageOffset;
typedef struct TiImageExtent { uint32_t width, height, depth, array_layer_count; } TiImageExtent;
typedef struct TiImageSlice { TiImage image; TiImageOffset offset; TiImageExtent extent; uint32_t mip_level; } TiImageSlice;
typedef struct TiImageAllocateInfo {
    TiImageDimension dimension; TiImageExtent extent; uint32_t mip_level_count; TiFormat format;
    TiBool export_sharing; TiImageUsageFlags usage;
} TiImageAllocateInfo;
typedef struct TiSamplerCreateInfo {
    TiFilter mag_filter, min_filter;
    TiAddressMode address_mode; float max_anisotropy;
} TiSamplerCreateInfo;

TI_DLL_EXPORT TiImage ti_allocate_image(TiRuntime runtime, const TiImageAllocateInfo *wanted);
TI_DLL_EXPORT void ti_free_image(TiRuntime runtime, TiImage image);
TI_DLL_EXPORT void ti_copy_image_device_to_device(TiRuntime runtime, const TiImageSlice *to, const TiImageSlice *from);
TI_DLL_EXPORT void ti_transition_image(TiRuntime runtime, TiImage image, TiImageLayout layout);
TI_DLL_EXPORT void ti_track_image_ext(TiRuntime runtime, TiImage image, TiImageLayout layout);
TI_DLL_EXPORT TiSampler ti_create_sampler(TiRuntime runtime, const TiSamplerCreateInfo *wanted);
TI_DLL_EXPORT void ti_destroy_sampler(TiRuntime runtime, TiSampler sampler);

/* Arguments. */

typedef enum TiDataType {
    TI_DATA_TYPE_F16 = 0, TI_DATA_TYPE_F32, TI_DATA_TYPE_F64, TI_DATA_TYPE_I8, TI_DATA_TYPE_I16, TI_DATA_TYPE_I32,
    TI_DATA_TYPE_I64, TI_DATA_TYPE_U1, TI_DATA_TYPE_U8, TI_DATA_TYPE_U16, TI_DATA_TYPE_U32, TI_DATA_TYPE_U64,
    TI_DATA_TYPE_GEN, TI_DATA_TYPE_UNKNOWN, TI_DATA_TYPE_MAX_ENUM = 0x7fffffff
} TiDataType;
typedef enum TiArgumentType {
    TI_ARGUMENT_TYPE_I32 = 0, TI_ARGUMENT_TYPE_F32, TI_ARGUMENT_TYPE_NDARRAY, TI_ARGUMENT_TYPE_TEXTURE,
    TI_ARGUMENT_TYPE_SCALAR, TI_ARGUMENT_TYPE_TENSOR, TI_ARGUMENT_TYPE_MAX_ENUM = 0x7fffffff
} TiArgumentType;
typedef struct TiNdShape { uint32_t dim_count, dims[16]; } TiNdShape;
typedef struct TiNdArray { TiMemory memory; TiNdShape shape, elem_shape; TiDataType elem_type; } TiNdArray;
typedef struct TiTexture {
    TiImage image; TiSampler sampler; TiImageDimension dimension; TiImageExtent extent; TiFormat format;
} TiTexture;
/* A scalar of type F16 is given as a float, in `x32`. */
typedef union TiScalarValue { uint8_t x8; uint16_t x16; uint32_t x32; uint64_t x64; } TiScalarValue;
typedef struct TiScalar { TiDataType type; TiScalarValue value; } TiScalar;
/* A vector, or a matrix by rows. */
typedef union TiTensorValue { uint8_t x8[128]; uint16_t x16[64]; uint32_t x32[32]; uint64_t x64[16]; } TiTensorValue;
typedef struct TiTensorValueWithLength { uint32_t length; TiTensorValue data; } TiTensorValueWithLength;
typedef struct TiTensor { TiDataType type; TiTensorValueWithLength contents; } TiTensor;
typedef union TiArgumentValue {
    int32_t i32; float f32; TiNdArray ndarray; TiTexture texture; TiScalar scalar; TiTensor tensor;
} TiArgumentValue;
typedef struct TiArgument { TiArgumentType type; TiArgumentValue value; } TiArgument;
typedef struct TiNamedArgument { const char *name; TiArgument argument; } TiNamedArgument;

/* Modules. One is a program: load only those that you trust. */

/* The path is that of a file, or of the folder that Module.save() wrote. */
TI_DLL_EXPORT TiAotModule ti_load_aot_module(TiRuntime runtime, const char *path);
TI_DLL_EXPORT TiAotModule ti_create_aot_module(TiRuntime runtime, const void *bytes, uint64_t size);
TI_DLL_EXPORT void ti_destroy_aot_module(TiAotModule module);
TI_DLL_EXPORT TiKernel ti_get_aot_module_kernel(TiAotModule module, const char *name);
TI_DLL_EXPORT TiComputeGraph ti_get_aot_module_compute_graph(TiAotModule module, const char *name);
TI_DLL_EXPORT void ti_launch_kernel(TiRuntime runtime, TiKernel kernel, uint32_t count, const TiArgument *list);
/* Every argument is checked before the first kernel runs. */
TI_DLL_EXPORT void ti_launch_compute_graph(TiRuntime runtime, TiComputeGraph graph, uint32_t count,
                                           const TiNamedArgument *list);

#ifdef __cplusplus
}
#endif
#endif
