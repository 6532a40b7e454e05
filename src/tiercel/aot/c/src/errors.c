/* The last error of each thread. */
#include "runtime.h"

#include <stdarg.h>

static _Thread_local TiError last_code;
static _Thread_local char last_text[4096];

bool tiercel_fail(TiError code, const char *format, ...) {
    va_list details;
    va_start(details, format);
    vsnprintf(last_text, sizeof last_text, format, details);
    va_end(details);
    last_code = code;
    return false;
}

void *tiercel_zeroed(size_t count, size_t size) {
    void *bytes = calloc(count ? count : 1, size ? size : 1);
    if (!bytes) tiercel_fail(TI_ERROR_OUT_OF_MEMORY, "there is no room for %zu times %zu bytes", count, size);
    return bytes;
}

void ti_set_last_error(TiError code, const char *text) {
    tiercel_fail(code, "%s", code != TI_ERROR_SUCCESS && text ? text : "");
}

TiError ti_get_last_error(uint64_t *size, char *text) {
    if (size && text) snprintf(text, *size < sizeof last_text ? *size : sizeof last_text, "%s", last_text);
    if (size) *size = strlen(last_text) + 1;
    return last_code;
}
