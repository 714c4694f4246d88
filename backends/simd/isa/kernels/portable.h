/* A 16-byte vector layer in the compiler's vector extensions. The level adds vec_fma, vec_sqrt, the
 * roundings and f16. */
#ifndef TENON_SIMD_ISA_KERNELS_PORTABLE_H
#define TENON_SIMD_ISA_KERNELS_PORTABLE_H

#define VECTOR_BYTES 16
#include "backends/simd/isa/kernels/vector.h"

INLINE vec vec_splat(real value) { return value - (vec){0}; }

/* Lane by lane, these are long. On x86 this level is only for the oldest CPUs, so they are calls.
 */
#ifdef __x86_64__
#define BY_LANES static __attribute__((noinline, unused))
#else
#define BY_LANES INLINE
#endif

BY_LANES vec load_lanes(const void *address, int count) {
    vec value = {0};
    UNROLL for (int i = 0; i < LANES - 1; i++) {
        if (i == 0 || i < count) value[i] = ((const loose_real *)address)[i];
    }
    return value;
}

BY_LANES void store_lanes(void *address, vec value, int count) {
    UNROLL for (int i = 0; i < LANES - 1; i++) {
        if (i < count) ((loose_real *)address)[i] = value[i];
    }
}

INLINE vec vec_load_part(const void *address, int count) {
    return count == LANES ? vec_load(address) : load_lanes(address, count);
}

INLINE void vec_store_part(void *address, vec value, int count) {
    if (count == LANES)
        vec_store(address, value);
    else
        store_lanes(address, value, count);
}

INLINE vec vec_load_bytes(const void *address, int count) {
    return vec_load_bytes_by_copy(address, count);
}

INLINE void vec_store_bytes(void *address, vec value, int count) {
    memcpy(address, &value, (size_t)count);
}

/* In 32-bit words, since a baseline may have no select on wider ones. */
INLINE vec vec_select(ivec mask, vec yes, vec no) {
    typedef int32_t words __attribute__((vector_size(VECTOR_BYTES)));
    return (vec)(((words)mask & (words)yes) | (~(words)mask & (words)no));
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) { return vec_select(a < b, yes, no); }
INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no) { return vec_select(a == b, yes, no); }
INLINE vec vec_if_nan(vec a, vec yes, vec no) { return vec_if_equal(a, a, no, yes); }
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
INLINE vec vec_ldexp(vec x, vec n) { return vec_ldexp_by_bits(x, n); }

INLINE real vec_reduce_add(vec x) {
    return BY_PRECISION((x[0] + x[2]) + (x[1] + x[3]), x[0] + x[1]);
}

INLINE bool vec_all_at_most(vec a, vec b) {
    ivec holds = a <= b;
    return (holds[0] & holds[1] & holds[LANES - 2] & holds[LANES - 1]) != 0;
}

INLINE real vec_reduce_max(vec x) {
#if REAL_BYTES == 4
    x = vec_max(x, (vec){x[2], x[3], x[0], x[1]});
#endif
    return x[0] > x[1] ? x[0] : x[1];
}

#if REAL_BYTES == 4
INLINE ivec vec_widen_bytes(const uint8_t *bytes) {
    return (ivec){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x) {
    UNROLL for (int i = 0; i < LANES; i++) bytes[i] = (uint8_t)x[i];
}

INLINE vec vec_narrow_four(const ivec x[4]) {
    uint8_t bytes[VECTOR_BYTES];
    UNROLL for (int i = 0; i < VECTOR_BYTES; i++) bytes[i] = (uint8_t)x[i / LANES][i % LANES];
    vec all;
    memcpy(&all, bytes, sizeof all);
    return all;
}

INLINE vec vec_look_up(const vec *table, vec indices) {
    typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
    bytes found = (bytes)indices;
    for (int i = 0; i < VECTOR_BYTES; i++) found[i] = ((const uint8_t *)table)[found[i]];
    return (vec)found;
}

INLINE vec vec_permute(vec x, ivec from) {
    return (vec){x[from[0]], x[from[1]], x[from[2]], x[from[3]]};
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

#endif
