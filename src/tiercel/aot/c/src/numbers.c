/* Scalars of every type. */
#include "runtime.h"

#include <math.h>

static const struct {
    const char *name;
    uint8_t size;
} types[] = {
    {"f16", 2}, {"f32", 4}, {"f64", 8}, {"i8", 1},  {"i16", 2}, {"i32", 4},
    {"i64", 8}, {"u1", 1},  {"u8", 1},  {"u16", 2}, {"u32", 4}, {"u64", 8},
};

bool tiercel_is_type(uint64_t type) { return type <= TI_DATA_TYPE_U64; }

bool tiercel_is_float(uint64_t type) { return type <= TI_DATA_TYPE_F64; }

size_t tiercel_size_of(uint64_t type) { return types[type].size; }

const char *tiercel_name_of(uint64_t type) { return tiercel_is_type(type) ? types[type].name : "an unknown type"; }

static double from_half(uint64_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double finite = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return copysign(exponent < 31 ? finite : fraction ? NAN : INFINITY, bits >> 15 ? -1 : 1);
}

static uint64_t to_half(double real) {
    uint64_t sign = signbit(real) ? 0x8000 : 0;
    if (!(fabs(real) < 65520)) return sign | (isnan(real) ? 0x7e00 : 0x7c00);
    int exponent = fabs(real) < 0x1p-14 ? -14 : ilogb(real);
    /* The leading one, and any carry from rounding, add to the exponent. */
    return sign | (((uint64_t)(exponent + 14) << 10) + (uint64_t)rint(ldexp(fabs(real), 10 - exponent)));
}

Number tiercel_read_number(uint64_t type, const void *bytes) {
    union {
        uint64_t bits;
        float single;
        double real;
    } raw = {0};
    memcpy(&raw, bytes, types[type].size);
    if (type == TI_DATA_TYPE_F16) return (Number){.is_float = true, .real = from_half(raw.bits)};
    if (tiercel_is_float(type))
        return (Number){.is_float = true, .real = type == TI_DATA_TYPE_F32 ? raw.single : raw.real};
    if (type >= TI_DATA_TYPE_U1) return (Number){.is_unsigned = true, .whole = (int64_t)raw.bits};
    int spare = 64 - 8 * types[type].size;
    return (Number){.whole = (int64_t)(raw.bits << spare) >> spare};
}

uint64_t tiercel_to_slot(Number number, uint64_t type, bool as_double) {
    if (type == TI_DATA_TYPE_U1) return number.whole != 0;
    if (!tiercel_is_float(type)) return (uint64_t)tiercel_read_number(type, &number.whole).whole;
    double real = number.is_float      ? number.real
                  : number.is_unsigned ? (double)(uint64_t)number.whole
                                       : (double)number.whole;
    union {
        uint64_t bits;
        float single;
        double real;
    } slot = {0};
    if (as_double || type == TI_DATA_TYPE_F64)
        slot.real = real;
    else if (type == TI_DATA_TYPE_F32)
        slot.single = (float)real;
    else
        slot.bits = to_half(real);
    return slot.bits;
}
