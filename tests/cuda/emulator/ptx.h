/* For a kernel, after builtins.h: CUDA C's warp intrinsics, and the PTX instructions that
 * translate.c turns into calls. Each is there from the compute capability that brought it. */
#ifndef TENON_TESTS_CUDA_PTX_H
#define TENON_TESTS_CUDA_PTX_H
#ifdef __cplusplus

static inline int emulated_lane_id() {
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32;
}

static inline emulated_lane emulated_meet(emulated_lane lane) {
    emulated.meet(&lane);
    return lane;
}

static inline void __syncwarp(unsigned mask = ~0u) { emulated_meet({EMULATED_SYNCWARP, mask}); }

/* A warp is cut into segments of `width` lanes. */
template <class T> static T emulated_shuffle(unsigned mask, T value, int source) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    emulated_lane lane = {EMULATED_SHUFFLE, mask, {0, 0, (unsigned)source}};
    __builtin_memcpy(lane.in, &value, sizeof value);
    emulated.meet(&lane);
    __builtin_memcpy(&value, lane.out, sizeof value);
    return value;
}
template <class T> static T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return emulated_shuffle(mask, value, (emulated_lane_id() & -width) | (source & (width - 1)));
}
template <class T> static T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    int own = emulated_lane_id(), source = own ^ (bits & 31);
    return emulated_shuffle(mask, value, source <= (own | (width - 1)) ? source : own);
}
template <class T> static T __shfl_down_sync(unsigned mask, T value, int by, int width = 32) {
    int own = emulated_lane_id(), source = own + (by & 31);
    return emulated_shuffle(mask, value, source <= (own | (width - 1)) ? source : own);
}
template <class T> static T __shfl_up_sync(unsigned mask, T value, int by, int width = 32) {
    int own = emulated_lane_id(), source = own - (by & 31);
    return emulated_shuffle(mask, value, source >= (own & -width) ? source : own);
}

static inline unsigned __ballot_sync(unsigned mask, int vote) {
    return emulated_meet({EMULATED_BALLOT, mask, {vote != 0}}).out[0];
}
static inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
static inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

#if __CUDA_ARCH__ >= 610
static inline int __dp4a(int x, int y, int sum) {
    for (int i = 0; i < 32; i += 8)
        sum = (unsigned)sum + (signed char)(x >> i) * (signed char)(y >> i);
    return sum;
}
static inline unsigned __dp4a(unsigned x, unsigned y, unsigned sum) {
    for (int i = 0; i < 32; i += 8) sum += (x >> i & 255) * (y >> i & 255);
    return sum;
}
#endif

static inline unsigned long __cvta_generic_to_shared(const void *address) {
    return (unsigned)(unsigned long)address;
}

/* Rounds to nearest even. A NaN becomes the canonical one. */
static inline unsigned emulated_f16(float x) {
    unsigned sign = __float_as_uint(x) >> 16 & 0x8000, rest = __float_as_uint(x) & 0x7fffffff;
    if (x != x) return 0x7fff;
    if (rest >= 0x477ff000) return sign | 0x7c00;
    if (rest < 0x38800000) return sign | (unsigned)rint(fabs(x) * 0x1p24f);
    return sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
}
static inline unsigned emulated_bf16(float x) {
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline void ptx_cvt_f32_f16(float &to, unsigned short bits) {
    unsigned rest = (bits & 0x7fffu) << 13;
    float size = rest < 0x0f800000 ? __uint_as_float(rest + 0x38000000) : __builtin_inff();
    if (rest < 0x00800000) size = (bits & 0x3ff) * 0x1p-24f;
    to = rest > 0x0f800000 ? __uint_as_float(0x7fffffff) : bits >> 15 ? -size : size;
}
static inline void ptx_cvt_rn_f16_f32(unsigned short &to, float x) { to = emulated_f16(x); }

static inline void ptx_ex2_approx_ftz_f32(float &to, float x) { to = x < -126 ? 0 : exp2(x); }
static inline void ptx_rcp_approx_ftz_f32(float &to, float x) {
    to = fabs(x) > 0x1p126f ? copysign(0.0f, x) : 1 / x;
}

#if __CUDA_ARCH__ >= 750
/* A lane reads its row as it arrives, so a missing __syncwarp shows. */
static inline emulated_lane emulated_ldmatrix(emulated_instruction form, int count, unsigned at) {
    emulated_lane lane = {form, ~0u};
    if (emulated_lane_id() < 8 * count) __builtin_memcpy(lane.in, emulated.shared_at(at, 16), 16);
    return emulated_meet(lane);
}
#define LDMATRIX(suffix, form)                                                                     \
    static inline void ptx_ldmatrix_sync_aligned_m8n8_x2##suffix##_shared_b16(                     \
        unsigned &r0, unsigned &r1, unsigned at) {                                                 \
        emulated_lane lane = emulated_ldmatrix(form, 2, at);                                       \
        r0 = lane.out[0], r1 = lane.out[1];                                                        \
    }                                                                                              \
    static inline void ptx_ldmatrix_sync_aligned_m8n8_x4##suffix##_shared_b16(                     \
        unsigned &r0, unsigned &r1, unsigned &r2, unsigned &r3, unsigned at) {                     \
        emulated_lane lane = emulated_ldmatrix(form, 4, at);                                       \
        r0 = lane.out[0], r1 = lane.out[1], r2 = lane.out[2], r3 = lane.out[3];                    \
    }
LDMATRIX(, EMULATED_LDMATRIX)
LDMATRIX(_trans, EMULATED_LDMATRIX_TRANS)
#undef LDMATRIX
#endif

#if __CUDA_ARCH__ >= 800
static inline void ptx_cvt_rn_bf16_f32(unsigned short &to, float x) { to = emulated_bf16(x); }
static inline void ptx_cvt_rn_f16x2_f32(unsigned &to, float high, float low) {
    to = emulated_f16(high) << 16 | emulated_f16(low);
}
static inline void ptx_cvt_rn_bf16x2_f32(unsigned &to, float high, float low) {
    to = emulated_bf16(high) << 16 | emulated_bf16(low);
}

#define MMA(name, kind, type)                                                                      \
    __attribute__((noinline)) static void ptx_mma_sync_aligned_##name(                             \
        type &d0, type &d1, type &d2, type &d3, unsigned a0, unsigned a1, unsigned a2,             \
        unsigned a3, unsigned b0, unsigned b1, type c0, type c1, type c2, type c3) {               \
        emulated_lane lane = {kind, ~0u, {a0, a1, a2, a3, b0, b1}};                                \
        type sums[] = {c0, c1, c2, c3};                                                            \
        __builtin_memcpy(lane.in + 6, sums, sizeof sums);                                          \
        emulated.meet(&lane);                                                                      \
        __builtin_memcpy(sums, lane.out, sizeof sums);                                             \
        d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];                                    \
    }
MMA(m16n8k16_row_col_f32_f16_f16_f32, EMULATED_MMA_F16, float)
MMA(m16n8k16_row_col_f32_bf16_bf16_f32, EMULATED_MMA_BF16, float)
MMA(m16n8k8_row_col_f32_tf32_tf32_f32, EMULATED_MMA_TF32, float)
MMA(m16n8k32_row_col_s32_s8_s8_s32, EMULATED_MMA_S8, int)
#undef MMA

/* Only the form that is cached at all levels takes 4 or 8 bytes. */
static inline void ptx_cp_async_ca_shared_global(unsigned to, const void *from, unsigned bytes,
                                                 unsigned bytes_read) {
    emulated.copy_async(to, from, bytes, bytes_read);
}
static inline void ptx_cp_async_cg_shared_global(unsigned to, const void *from, unsigned bytes,
                                                 unsigned bytes_read) {
    if (bytes != 16) __builtin_trap();
    emulated.copy_async(to, from, bytes, bytes_read);
}
static inline void ptx_cp_async_commit_group() { emulated.commit_copies(); }
static inline void ptx_cp_async_wait_group(unsigned left) { emulated.await_copies(left); }
static inline void ptx_cp_async_wait_all() {
    emulated.commit_copies();
    emulated.await_copies(0);
}
#endif

#if __CUDA_ARCH__ >= 900
/* Kernels never overlap here. */
static inline void ptx_griddepcontrol_wait() { emulated.waits++; }
static inline void ptx_griddepcontrol_launch_dependents() {}
#endif

#endif
#endif
