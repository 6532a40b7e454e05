// Lists of capabilities.
#pragma once

#include <vector>

#include "../taichi.h"

namespace ti {

namespace detail {
// Asks one of the C API's list functions for the count, and then for the items.
template <typename Item, typename Ask>
std::vector<Item> listed(Ask ask) {
    uint32_t count = 0;
    ask(&count, static_cast<Item *>(nullptr));
    std::vector<Item> items(count);
    ask(&count, items.data());
    return items;
}
} // namespace detail

class CapabilityLevelConfigBuilder;

class CapabilityLevelConfig {
public:
    std::vector<TiCapabilityLevelInfo> cap_level_infos;

    CapabilityLevelConfig() = default;
    explicit CapabilityLevelConfig(std::vector<TiCapabilityLevelInfo> levels) : cap_level_infos(std::move(levels)) {}
    static CapabilityLevelConfigBuilder builder();

    uint32_t get(TiCapability wanted) const {
        for (const auto &[capability, level] : cap_level_infos)
            if (capability == wanted) return level;
        return 0;
    }
    void set(TiCapability wanted, uint32_t new_level) {
        for (auto &[capability, level] : cap_level_infos)
            if (capability == wanted) return void(level = new_level);
        cap_level_infos.push_back({wanted, new_level});
    }
};

class CapabilityLevelConfigBuilder {
    CapabilityLevelConfig config_;

    CapabilityLevelConfigBuilder &with(TiCapability capability, uint32_t level) {
        return config_.set(capability, level), *this;
    }

public:
    CapabilityLevelConfig build() const { return config_; }
    auto &spirv_version(uint32_t major, uint32_t minor) {
        return with(TI_CAPABILITY_SPIRV_VERSION, major << 16 | minor << 8);
    }
#define TI_FLAG(name, NAME) \
    auto &spirv_has_##name(bool has = true) { return with(TI_CAPABILITY_SPIRV_HAS_##NAME, has); }
    TI_FLAG(int8, INT8)
    TI_FLAG(int16, INT16) TI_FLAG(int64, INT64) TI_FLAG(float16, FLOAT16) TI_FLAG(float64, FLOAT64)
        TI_FLAG(atomic_int64, ATOMIC_INT64) TI_FLAG(atomic_float16, ATOMIC_FLOAT16)
            TI_FLAG(atomic_float16_add, ATOMIC_FLOAT16_ADD) TI_FLAG(atomic_float16_minmax, ATOMIC_FLOAT16_MINMAX)
                TI_FLAG(atomic_float, ATOMIC_FLOAT) TI_FLAG(atomic_float_add, ATOMIC_FLOAT_ADD)
                    TI_FLAG(atomic_float_minmax, ATOMIC_FLOAT_MINMAX) TI_FLAG(atomic_float64, ATOMIC_FLOAT64)
                        TI_FLAG(atomic_float64_add, ATOMIC_FLOAT64_ADD)
                            TI_FLAG(atomic_float64_minmax, ATOMIC_FLOAT64_MINMAX) TI_FLAG(variable_ptr, VARIABLE_PTR)
                                TI_FLAG(physical_storage_buffer, PHYSICAL_STORAGE_BUFFER)
                                    TI_FLAG(subgroup_basic, SUBGROUP_BASIC) TI_FLAG(subgroup_vote, SUBGROUP_VOTE)
                                        TI_FLAG(subgroup_arithmetic, SUBGROUP_ARITHMETIC)
                                            TI_FLAG(subgroup_ballot, SUBGROUP_BALLOT)
                                                TI_FLAG(non_semantic_info, NON_SEMANTIC_INFO)
                                                    TI_FLAG(no_integer_wrap_decoration, NO_INTEGER_WRAP_DECORATION)
#undef TI_FLAG
};

inline CapabilityLevelConfigBuilder CapabilityLevelConfig::builder() { return {}; }

} // namespace ti
