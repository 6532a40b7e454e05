// Memory, and arrays in it.
#pragma once

#include <cstring>
#include <iterator>
#include <type_traits>
#include <vector>

#include "errors.hpp"
#include "owner.hpp"

namespace ti {

template <typename T>
struct DataTypeToEnum {
    static constexpr int doublings = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    static constexpr TiDataType value =
        std::is_same_v<T, bool>     ? TI_DATA_TYPE_U1
        : std::is_same_v<T, float>  ? TI_DATA_TYPE_F32
        : std::is_same_v<T, double> ? TI_DATA_TYPE_F64
        : !std::is_integral_v<T>    ? TI_DATA_TYPE_UNKNOWN
                                    : TiDataType((std::is_signed_v<T> ? TI_DATA_TYPE_I8 : TI_DATA_TYPE_U8) + doublings);
};

class MemorySlice {
    TiRuntime runtime_ = TI_NULL_HANDLE;
    TiMemorySlice slice_{};

public:
    MemorySlice() = default;
    MemorySlice(TiRuntime runtime, const TiMemorySlice &slice) : runtime_(runtime), slice_(slice) {}
    void copy_to(const MemorySlice &to) const { ti_copy_memory_device_to_device(runtime_, &to.slice_, &slice_); }
    TiMemory memory() const { return slice_.memory; }
    uint64_t offset() const { return slice_.offset; }
    uint64_t size() const { return slice_.size; }
    const TiMemorySlice &slice() const { return slice_; }
    operator const TiMemorySlice &() const { return slice_; }
};

class Memory : public detail::Owner<TiMemory, ti_free_memory> {
    size_t size_ = 0;

    bool holds(size_t offset, size_t size) const {
        return detail::require(offset <= size_ && size <= size_ - offset, TI_ERROR_ARGUMENT_OUT_OF_RANGE,
                               "these bytes reach past the end of the memory");
    }
    template <typename Use>
    void with_mapped(size_t size, Use use) const {
        if (void *bytes = holds(0, size) && size ? map() : nullptr) {
            use(bytes);
            unmap();
        }
    }

public:
    Memory() = default;
    Memory(TiRuntime runtime, TiMemory memory, size_t size, bool owns) : Owner(runtime, memory, owns), size_(size) {}
    Memory borrow() const { return {runtime_, handle_, size_, false}; }
    TiMemory memory() const { return handle_; }
    size_t size() const { return size_; }

    void *map() const { return ti_map_memory(runtime_, handle_); }
    void unmap() const { ti_unmap_memory(runtime_, handle_); }
    void read(void *to, size_t size) const {
        with_mapped(size, [&](void *bytes) { std::memcpy(to, bytes, size); });
    }
    void write(const void *from, size_t size) const {
        with_mapped(size, [&](void *bytes) { std::memcpy(bytes, from, size); });
    }
    MemorySlice slice(size_t offset, size_t size) const {
        return holds(offset, size) ? MemorySlice(runtime_, {handle_, offset, size}) : MemorySlice();
    }
    MemorySlice slice() const { return slice(0, size_); }
    void copy_to(const Memory &to) const { slice().copy_to(to.slice()); }
};

namespace detail {

inline size_t cells_of(const TiNdShape &shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < shape.dim_count && axis < std::size(shape.dims); axis++) count *= shape.dims[axis];
    return count;
}

// Also multiplies `size` by the extents.
inline bool set_shape(TiNdShape &shape, const std::vector<uint32_t> &extents, size_t &size) {
    bool fits = extents.size() <= std::size(shape.dims);
    for (uint32_t extent : extents)
        if ((fits = fits && !__builtin_mul_overflow(size, extent, &size))) shape.dims[shape.dim_count++] = extent;
    return require(fits, TI_ERROR_ARGUMENT_OUT_OF_RANGE, "the shape has too many axes or too many cells");
}

} // namespace detail

template <typename T>
class NdArray {
    Memory memory_;
    TiNdArray array_{};

public:
    NdArray() = default;
    NdArray(Memory &&memory, const TiNdArray &array) : memory_(std::move(memory)), array_(array) {
        detail::require(array.memory == memory_, TI_ERROR_INVALID_ARGUMENT, "the ndarray names another memory");
    }
    NdArray borrow() const { return {memory_.borrow(), array_}; }
    bool is_valid() const { return memory_.is_valid(); }
    void destroy() { memory_.destroy(); }

    TiDataType elem_type() const { return array_.elem_type; }
    const TiNdShape &shape() const { return array_.shape; }
    const TiNdShape &elem_shape() const { return array_.elem_shape; }
    size_t elem_count() const { return detail::cells_of(array_.shape); }
    size_t scalar_count() const { return elem_count() * detail::cells_of(array_.elem_shape); }
    const Memory &memory() const { return memory_; }
    const TiNdArray &ndarray() const { return array_; }
    operator TiNdArray() const { return array_; }

    void *map() const { return memory_.map(); }
    void unmap() const { memory_.unmap(); }
    void read(T *to, size_t count) const { memory_.read(to, count * sizeof(T)); }
    void write(const T *from, size_t count) const { memory_.write(from, count * sizeof(T)); }
    // `U` is `T`, or a struct of several.
    template <typename U = T>
    void read(std::vector<U> &to) const {
        static_assert(sizeof(U) % sizeof(T) == 0 && std::is_trivially_copyable_v<U>);
        memory_.read(to.data(), to.size() * sizeof(U));
    }
    template <typename U = T>
    void write(const std::vector<U> &from) const {
        static_assert(sizeof(U) % sizeof(T) == 0 && std::is_trivially_copyable_v<U>);
        memory_.write(from.data(), from.size() * sizeof(U));
    }
    MemorySlice slice() const { return memory_.slice(); }
    template <typename U>
    void copy_to(const NdArray<U> &to) const {
        memory_.copy_to(to.memory());
    }
};

} // namespace ti
