/* A four-lane vector layer in the compiler's vector extensions. The level adds vec_fma and
 * vec_sqrt. */
#ifndef TENON_SIMD_ISA_KERNELS_PORTABLE_H
#define TENON_SIMD_ISA_KERNELS_PORTABLE_H

#define LANES 4
#include "backends/simd/isa/kernels/vector.h"

INLINE vec vec_splat(float value) { return (vec){value, value, value, value}; }

INLINE vec vec_load_part(const void *address, int count) {
    const char *bytes = address;
    if (count == LANES) return vec_load(address);
    return (vec){read_float(bytes), count > 1 ? read_float(bytes + 4) : 0.0f,
                 count > 2 ? read_float(bytes + 8) : 0.0f, 0.0f};
}

INLINE void vec_store_part(void *address, vec value, int count) {
    if (count == LANES) {
        vec_store(address, value);
        return;
    }
    const float lanes[LANES] = {value[0], value[1], value[2], value[3]};
    for (int i = 0; i < count; i++) memcpy((char *)address + 4 * i, &lanes[i], 4);
}

INLINE ivec vec_widen_bytes(const uint8_t *bytes) {
    return (ivec){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x) {
    UNROLL for (int i = 0; i < LANES; i++) bytes[i] = (uint8_t)x[i];
}

INLINE vec vec_select(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) { return vec_select(a < b, yes, no); }
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
INLINE vec vec_ldexp(vec x, vec n) { return vec_ldexp_by_bits(x, n); }
INLINE float vec_reduce_add(vec x) { return (x[0] + x[2]) + (x[1] + x[3]); }

INLINE vec vec_permute(vec x, ivec from) {
    return (vec){x[from[0]], x[from[1]], x[from[2]], x[from[3]]};
}

INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return vec_select(((ivec)a & INT32_MAX) > 0x7f800000, yes, no);
}

INLINE bool vec_all_at_most(vec a, vec b) {
    ivec holds = a <= b;
    return (holds[0] & holds[1] & holds[2] & holds[3]) != 0;
}

INLINE float vec_reduce_max(vec x) {
    vec pairs = vec_max(x, (vec){x[2], x[3], x[0], x[1]});
    return pairs[0] > pairs[1] ? pairs[0] : pairs[1];
}

INLINE void vec_transpose(vec rows[LANES]) {
    vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = (vec){a[i], b[i], c[i], d[i]};
}

INLINE vec vec_dot_add(gemm_type type, vec a, vec b, vec sums) {
    if (type == GEMM_F32) return vec_fma(a, b, sums);
    ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    ivec high = ((ivec)a >> 16) * ((ivec)b >> 16);
    return (vec)((uvec)sums + (uvec)low + (uvec)high);
}

#endif
