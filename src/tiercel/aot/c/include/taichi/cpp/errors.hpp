// The last error.
#pragma once

#include <cstdlib>
#include <iostream>
#include <string>

#include "../taichi.h"

namespace ti {

struct Error {
    TiError error;
    std::string message;

    operator TiError() const { return error; }
};

inline Error get_last_error() {
    uint64_t size = 0;
    Error last{ti_get_last_error(&size, nullptr), std::string(size, '\0')};
    ti_get_last_error(&size, last.message.data());
    last.message.pop_back();
    return last;
}

inline void set_last_error(TiError code, const std::string &text = {}) { ti_set_last_error(code, text.c_str()); }

inline void set_last_error(const Error &error) { set_last_error(error.error, error.message); }

// Ends the program if there is one.
inline void check_last_error() {
    if (const Error last = get_last_error(); last != TI_ERROR_SUCCESS) {
        std::cerr << "tiercel: " << last.message << std::endl;
        std::abort();
    }
}

namespace detail {
inline bool require(bool holds, TiError code, const char *otherwise) {
    if (!holds) ti_set_last_error(code, otherwise);
    return holds;
}
} // namespace detail

} // namespace ti
