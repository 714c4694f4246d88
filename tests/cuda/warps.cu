/* The kernels of warps.c. Each thread has a record of 16 words: ten inputs, then four results. */
#define KERNEL extern "C" __global__ void
#define OWN unsigned *in = words + 16 * threadIdx.x, *out = in + 10
#define SHARED(address) ((unsigned)__cvta_generic_to_shared(address))

#define MMA(form, type, letter)                                                                    \
    asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"      \
        : "=" letter(((type *)out)[0]), "=" letter(((type *)out)[1]),                              \
          "=" letter(((type *)out)[2]), "=" letter(((type *)out)[3])                               \
        : "r"(in[0]), "r"(in[1]), "r"(in[2]), "r"(in[3]), "r"(in[4]), "r"(in[5]),                  \
          letter(((type *)in)[6]), letter(((type *)in)[7]), letter(((type *)in)[8]),               \
          letter(((type *)in)[9]))
#define LDMATRIX(form, address)                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 {%0,%1,%2,%3}, [%4];"             \
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])                          \
                 : "r"(address)                                                                    \
                 : "memory")
#define COPY(to, from, bytes)                                                                      \
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)  \
                 : "memory")
#define COMMIT() asm volatile("cp.async.commit_group;")
#define WAIT(left) asm volatile("cp.async.wait_group %0;" ::"n"(left) : "memory")

KERNEL fragments(unsigned *words, int which) {
    __shared__ __attribute__((aligned(16))) unsigned short halves[256];
    OWN;
    for (int i = threadIdx.x; i < 256; i += blockDim.x) halves[i] = i;
    __syncthreads();
    unsigned row = SHARED(halves) + in[0];
    if (which == 0) MMA("m16n8k16.row.col.f32.f16.f16.f32", float, "f");
    if (which == 1) MMA("m16n8k16.row.col.f32.bf16.bf16.f32", float, "f");
    if (which == 2) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", float, "f");
    if (which == 3) MMA("m16n8k32.row.col.s32.s8.s8.s32", int, "r");
    if (which == 4) LDMATRIX("x4", row);
    if (which == 5) LDMATRIX("x4.trans", row);
    if (which == 6)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                     : "=r"(out[0]), "=r"(out[1])
                     : "r"(row)
                     : "memory");
}

KERNEL shuffles(unsigned *words, int width) {
    OWN;
    out[0] = __shfl_xor_sync(~0u, threadIdx.x, 5, width);
    out[1] = __shfl_down_sync(~0u, threadIdx.x, 3, width);
    out[2] = __shfl_up_sync(~0u, (double)threadIdx.x, 2, width);
    out[3] = __shfl_sync(~0u, threadIdx.x, 9, width);
}

KERNEL votes(unsigned *words, int) {
    OWN;
    out[0] = __ballot_sync(~0u, threadIdx.x % 3 == 0);
    out[1] = __any_sync(~0u, threadIdx.x == 40) + 2 * __all_sync(~0u, threadIdx.x != 40);
    if (threadIdx.x % 2)
        out[2] = __ballot_sync(0xaaaaaaaa, 1);
    else
        out[2] = __shfl_sync(0x55555555, threadIdx.x, 4);
    out[3] = __dp4a(0x7f80ff02, 0x0280037f, (int)threadIdx.x);
}

KERNEL conversions(unsigned *words, int) {
    OWN;
    float x = __uint_as_float(in[0]);
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(out[0]) : "f"(1.0f), "f"(x));
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(out[1]) : "f"(1.0f), "f"(x));
    asm("cvt.f32.f16 %0, %1;" : "=f"(((float *)out)[2]) : "h"((unsigned short)out[0]));
}

/* Two groups are copied, the second of only 4 bytes, and `left` of them are not waited for. */
KERNEL copies(unsigned *words, int left) {
    extern __shared__ uint4 tile[][64];
    OWN;
    tile[0][threadIdx.x].x = tile[1][threadIdx.x].x = 0;
    COPY(SHARED(&tile[0][threadIdx.x]), in, 16);
    COMMIT();
    COPY(SHARED(&tile[1][threadIdx.x]), in, 4);
    COMMIT();
    if (left == 0) WAIT(0);
    if (left == 1) WAIT(1);
    out[0] = tile[0][threadIdx.x].x;
    out[1] = tile[1][threadIdx.x].x;
    out[2] = tile[1][threadIdx.x].y;
    WAIT(0);
}

KERNEL unsynchronised(unsigned *words, int synchronises) {
    __shared__ uint4 rows[32];
    OWN;
    rows[threadIdx.x] = uint4{7, 7, 7, 7};
    if (synchronises) __syncwarp();
    LDMATRIX("x4", SHARED(&rows[31 - threadIdx.x]));
    out[0] &= out[1] & out[2] & out[3];
    out[1] |= out[2] | out[3];
}

KERNEL slips(unsigned *words, int which) {
    __shared__ uint4 rows[32];
    OWN;
    if (which == 0 && threadIdx.x != 3) __syncwarp();
    if (which == 0) __syncthreads();
    if (which == 1) __shfl_sync(0xffff, 0, 0);
    if (which == 2 && threadIdx.x != 3) LDMATRIX("x4", SHARED(rows));
    if (which == 3) LDMATRIX("x4", SHARED(rows) + 8);
    if (which == 4) LDMATRIX("x4", SHARED(rows) + 65536);
    if (which == 5) COPY(SHARED(rows), in + 1, 16);
    if (which == 6) COPY(SHARED(rows), in, 16);
    extern __shared__ __attribute__((aligned(16))) char dynamic[];
    if (which == 7) dynamic[4096] = 0;
}
