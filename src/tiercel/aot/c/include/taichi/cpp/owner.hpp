// What all the classes that hold a handle have in common.
#pragma once

#include <utility>

#include "../taichi.h"

namespace ti::detail {

template <typename Handle>
void nothing_to_free(TiRuntime, Handle) {}

template <typename Handle, void (*release)(TiRuntime, Handle) = nothing_to_free<Handle>>
class Owner {
protected:
    TiRuntime runtime_ = TI_NULL_HANDLE;
    Handle handle_ = TI_NULL_HANDLE;
    bool owns_ = false;

public:
    Owner() = default;
    Owner(TiRuntime runtime, Handle handle, bool owns = false) : runtime_(runtime), handle_(handle), owns_(owns) {}
    Owner(Owner &&other) noexcept { *this = std::move(other); }
    Owner &operator=(Owner &&other) noexcept {
        if (this != &other) {
            destroy();
            runtime_ = other.runtime_;
            handle_ = std::exchange(other.handle_, nullptr);
            owns_ = other.owns_;
        }
        return *this;
    }
    ~Owner() { destroy(); }

    void destroy() {
        if (Handle held = std::exchange(handle_, nullptr); held && owns_) release(runtime_, held);
    }
    bool is_valid() const { return handle_ != TI_NULL_HANDLE; }
    operator Handle() const { return handle_; }
};

} // namespace ti::detail
