// Kernels and graphs, which keep their arguments from one launch to the next.
#pragma once

#include <algorithm>
#include <list>
#include <string>

#include "memory.hpp"

namespace ti {

// Assign a number, a vector, a vector of rows, an ndarray or a texture to it.
class ArgumentEntry {
    TiArgument *target_;

    template <typename T>
    void set_scalar(T number, TiDataType type = DataTypeToEnum<T>::value) {
        target_->type = TI_ARGUMENT_TYPE_SCALAR;
        target_->value.scalar = {type, {}};
        std::memcpy(&target_->value.scalar.value, &number, sizeof number);
    }

public:
    explicit ArgumentEntry(TiArgument *target) : target_(target) {}
    ArgumentEntry(ArgumentEntry &&) = default;

    void set_f16(float number) { set_scalar(number, TI_DATA_TYPE_F16); }
    void set_u16(uint16_t number) { set_scalar(number); }
    void set_i16(int16_t number) { set_scalar(number); }

    template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
    ArgumentEntry &operator=(T number) {
        return set_scalar(number), *this;
    }
    ArgumentEntry &operator=(const TiArgument &whole) { return *target_ = whole, *this; }
    ArgumentEntry &operator=(const TiNdArray &array) {
        return target_->type = TI_ARGUMENT_TYPE_NDARRAY, target_->value.ndarray = array, *this;
    }
    ArgumentEntry &operator=(const TiTexture &texture) {
        return target_->type = TI_ARGUMENT_TYPE_TEXTURE, target_->value.texture = texture, *this;
    }
    // The launch refuses entries that take more than a TiTensorValue holds.
    template <typename T>
    ArgumentEntry &operator=(const std::vector<T> &entries) {
        TiTensor &tensor = target_->value.tensor = {DataTypeToEnum<T>::value, {uint32_t(entries.size()), {}}};
        const size_t size = std::min(entries.size() * sizeof(T), sizeof tensor.contents.data);
        std::copy_n(reinterpret_cast<const uint8_t *>(entries.data()), size, tensor.contents.data.x8);
        return target_->type = TI_ARGUMENT_TYPE_TENSOR, *this;
    }
    template <typename T>
    ArgumentEntry &operator=(const std::vector<std::vector<T>> &rows) {
        std::vector<T> entries;
        for (const auto &row : rows) entries.insert(entries.end(), row.begin(), row.end());
        return *this = entries;
    }
};

namespace detail {
// No parameter takes it, so an argument that was never assigned is an error.
inline constexpr TiArgument unset{TI_ARGUMENT_TYPE_MAX_ENUM, {}};
} // namespace detail

class Kernel : public detail::Owner<TiKernel> {
    std::vector<TiArgument> arguments_;

public:
    using Owner::Owner;
    TiKernel kernel() const { return handle_; }

    ArgumentEntry at(uint32_t position) {
        if (position >= arguments_.size()) arguments_.resize(size_t(position) + 1, detail::unset);
        return ArgumentEntry(&arguments_[position]);
    }
    template <typename Position>
    ArgumentEntry operator[](Position position) {
        return at(uint32_t(position));
    }
    template <typename T>
    void push_arg(const T &value) {
        at(uint32_t(arguments_.size())) = value;
    }
    void clear_args() { arguments_.clear(); }

    void launch(uint32_t count, const TiArgument *list) const { ti_launch_kernel(runtime_, handle_, count, list); }
    void launch(const std::vector<TiArgument> &list) const { launch(uint32_t(list.size()), list.data()); }
    void launch() const { launch(arguments_); }
};

class ComputeGraph : public detail::Owner<TiComputeGraph> {
    std::list<std::string> names_; // In a list, they never move.
    std::vector<TiNamedArgument> arguments_;

public:
    using Owner::Owner;
    TiComputeGraph compute_graph() const { return handle_; }

    ArgumentEntry at(const std::string &name) {
        for (TiNamedArgument &known : arguments_)
            if (known.name == name) return ArgumentEntry(&known.argument);
        arguments_.push_back({names_.emplace_back(name).c_str(), detail::unset});
        return ArgumentEntry(&arguments_.back().argument);
    }
    ArgumentEntry operator[](const std::string &name) { return at(name); }
    ArgumentEntry operator[](const char *name) { return at(name); }

    void launch(uint32_t count, const TiNamedArgument *list) const {
        ti_launch_compute_graph(runtime_, handle_, count, list);
    }
    void launch(const std::vector<TiNamedArgument> &list) const { launch(uint32_t(list.size()), list.data()); }
    void launch() const { launch(arguments_); }
};

} // namespace ti
