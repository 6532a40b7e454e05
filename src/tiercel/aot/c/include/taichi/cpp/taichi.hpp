// The C API as C++17 classes, under the names that programs written for Taichi use.
//
// What owns something can be moved but not copied, and `borrow()` gives a twin that owns nothing. Nothing throws:
// a failure sets the last error.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstring>
#include <iostream>
#include <list>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../taichi.h"
#include "arguments.hpp"
#include "capabilities.hpp"
#include "errors.hpp"
#include "images.hpp"
#include "memory.hpp"

namespace ti {

struct Version {
    uint32_t version;

    explicit Version(uint32_t whole) : version(whole) {}
    Version(uint32_t major, uint32_t minor, uint32_t patch) : version((major * 1000 + minor) * 1000 + patch) {}
    uint32_t major() const { return version / 1000 / 1000; }
    uint32_t minor() const { return version / 1000 % 1000; }
    uint32_t patch() const { return version % 1000; }
};

inline Version get_version() { return Version(ti_get_version()); }

inline std::vector<TiArch> get_available_archs() { return detail::listed<TiArch>(ti_get_available_archs); }

inline bool is_arch_available(TiArch arch) {
    const auto all = get_available_archs();
    return std::count(all.begin(), all.end(), arch) > 0;
}

// Those of `wanted` that there are.
inline std::vector<TiArch> get_available_archs(std::vector<TiArch> wanted) {
    wanted.erase(std::stable_partition(wanted.begin(), wanted.end(), is_arch_available), wanted.end());
    return wanted;
}

namespace detail {
inline void destroy_module(TiRuntime, TiAotModule module) { ti_destroy_aot_module(module); }
inline void destroy_runtime(TiRuntime, TiRuntime runtime) { ti_destroy_runtime(runtime); }
} // namespace detail

class AotModule : public detail::Owner<TiAotModule, detail::destroy_module> {
public:
    using Owner::Owner;
    AotModule borrow() const { return {runtime_, handle_, false}; }
    TiAotModule aot_module() const { return handle_; }
    Kernel get_kernel(const char *name) const { return {runtime_, ti_get_aot_module_kernel(handle_, name)}; }
    ComputeGraph get_compute_graph(const char *name) const {
        return {runtime_, ti_get_aot_module_compute_graph(handle_, name)};
    }
};

class Runtime : public detail::Owner<TiRuntime, detail::destroy_runtime> {
    using Shape = std::vector<uint32_t>;
    TiArch arch_ = TI_ARCH_MAX_ENUM;

public:
    Runtime() = default;
    Runtime(TiArch arch, TiRuntime runtime, bool owns) : Owner(runtime, runtime, owns), arch_(arch) {}
    explicit Runtime(TiArch arch, uint32_t device = 0) : Runtime(arch, ti_create_runtime(arch, device), true) {}
    Runtime borrow() const { return {arch_, handle_, false}; }
    TiArch arch() const { return arch_; }
    TiRuntime runtime() const { return handle_; }
    void flush() const { ti_flush(handle_); }
    void wait() const { ti_wait(handle_); }

    void set_capabilities_ext(const std::vector<TiCapabilityLevelInfo> &levels) const {
        ti_set_runtime_capabilities_ext(handle_, uint32_t(levels.size()), levels.data());
    }
    void set_capabilities_ext(const CapabilityLevelConfig &config) const {
        set_capabilities_ext(config.cap_level_infos);
    }
    CapabilityLevelConfig get_capabilities() const {
        return CapabilityLevelConfig(detail::listed<TiCapabilityLevelInfo>(
            [this](uint32_t *count, auto *list) { ti_get_runtime_capabilities(handle_, count, list); }));
    }

    Memory allocate_memory(const TiMemoryAllocateInfo &wanted) const {
        return {handle_, ti_allocate_memory(handle_, &wanted), wanted.size, true};
    }
    Memory allocate_memory(size_t size, bool host_access = false) const {
        return allocate_memory(
            TiMemoryAllocateInfo{size, host_access, host_access, TI_FALSE, TI_MEMORY_USAGE_STORAGE_BIT});
    }
    template <typename T>
    NdArray<T> allocate_ndarray(TiDataType type, const Shape &shape = {}, const Shape &element = {},
                                bool host_access = false) const {
        TiNdArray array{TI_NULL_HANDLE, {}, {}, type};
        size_t size = sizeof(T);
        if (!detail::set_shape(array.shape, shape, size) || !detail::set_shape(array.elem_shape, element, size))
            return {};
        Memory memory = allocate_memory(size, host_access);
        array.memory = memory;
        return {std::move(memory), array};
    }
    template <typename T>
    NdArray<T> allocate_ndarray(const Shape &shape = {}, const Shape &element = {}, bool host_access = false) const {
        return allocate_ndarray<T>(DataTypeToEnum<T>::value, shape, element, host_access);
    }

    Image allocate_image(const TiImageAllocateInfo &wanted) const {
        TiImage image = ti_allocate_image(handle_, &wanted);
        return {handle_, image, wanted.dimension, wanted.extent, wanted.mip_level_count, wanted.format, true};
    }
    Texture allocate_texture2d(uint32_t width, uint32_t height, TiFormat format, TiSampler sampler) const {
        const TiImageExtent extent{width, height, 1, 1};
        const TiImageUsageFlags usage = TI_IMAGE_USAGE_STORAGE_BIT | TI_IMAGE_USAGE_SAMPLED_BIT;
        Image image = allocate_image({TI_IMAGE_DIMENSION_2D, extent, 1, format, TI_FALSE, usage});
        const TiTexture texture{image, sampler, TI_IMAGE_DIMENSION_2D, extent, format};
        return {std::move(image), texture};
    }

    void copy_memory_device_to_device(const MemorySlice &to, const MemorySlice &from) const {
        ti_copy_memory_device_to_device(handle_, &to.slice(), &from.slice());
    }
    void copy_image_device_to_device(const ImageSlice &to, const ImageSlice &from) const {
        ti_copy_image_device_to_device(handle_, &to.slice(), &from.slice());
    }
    void transition_image(TiImage image, TiImageLayout layout) const { ti_transition_image(handle_, image, layout); }

    AotModule load_aot_module(const char *path) const { return {handle_, ti_load_aot_module(handle_, path), true}; }
    AotModule load_aot_module(const std::string &path) const { return load_aot_module(path.c_str()); }
    AotModule create_aot_module(const void *bytes, size_t size) const {
        return {handle_, ti_create_aot_module(handle_, bytes, size), true};
    }
    AotModule create_aot_module(const std::vector<uint8_t> &bytes) const {
        return create_aot_module(bytes.data(), bytes.size());
    }
};

} // namespace ti
