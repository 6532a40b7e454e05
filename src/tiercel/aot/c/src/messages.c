/* Puts a kernel's prints and failures into words. */
#include "runtime.h"

#include <math.h>

/* The reader has checked that options and conversion are only what printf allows for one number. */
static void show(FILE *stream, const Piece *piece, uint64_t type, const uint64_t *slot) {
    Number number = tiercel_read_number(type, slot);
    char format[32], conversion = *piece->conversion;
    if (strchr("eEfFgG", conversion)) {
        uint64_t bits = tiercel_to_slot(number, TI_DATA_TYPE_F64, true);
        snprintf(format, sizeof format, "%%%s%c", piece->options, conversion);
        fprintf(stream, format, tiercel_read_number(TI_DATA_TYPE_F64, &bits).real);
    } else if (number.is_float) {
        fprintf(stream, "%.0f", trunc(number.real));
    } else {
        if (strchr("diu", conversion)) conversion = number.is_unsigned ? 'u' : 'd';
        snprintf(format, sizeof format, "%%%sll%c", piece->options, conversion);
        fprintf(stream, format, (long long)number.whole);
    }
}

static void write_message(FILE *stream, const Message *message, const uint64_t *details) {
    flockfile(stream);
    EACH(const Piece, piece, message->pieces) {
        fwrite(piece->text.at, 1, piece->text.count, stream);
        if (*piece->conversion) show(stream, piece, message->types.at[piece->detail], &details[piece->detail]);
    }
    funlockfile(stream);
}

bool tiercel_tell(const Message *message, const uint64_t *details) {
    if (message->meaning == MEANS_PRINT) {
        write_message(stdout, message, details);
        return true;
    }
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof text - 1, "w");
    if (stream) {
        write_message(stream, message, details);
        fclose(stream);
    }
    TiError code = message->meaning == MEANS_BAD_INDEX   ? TI_ERROR_ARGUMENT_OUT_OF_RANGE
                   : message->meaning == MEANS_NO_MEMORY ? TI_ERROR_OUT_OF_MEMORY
                                                         : TI_ERROR_INVALID_STATE;
    return tiercel_fail(code, "%s", text);
}
