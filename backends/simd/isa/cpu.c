/* Asking the CPU about itself. Compiled for the baseline, as is all but the levels' own folders. */
#include "backends/simd/isa/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#if defined(HAVE_NEON) && defined(__linux__)
#include <sys/auxv.h>
#endif

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>

static bool is_amd(void) {
    unsigned highest, vendor, c, d;
    return __get_cpuid(0, &highest, &vendor, &c, &d) && vendor == signature_AMD_ebx;
}
#endif

#if defined(HAVE_AVX2) || defined(HAVE_AVX512)
typedef struct features {
    bool avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16;
} features;

static bool has_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

/* An extension counts only if the system also saves its registers. */
static features read_features(void) {
    features found = {0};
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) ||
        !has_bits(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) {
        return found;
    }
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_bits(saved, 0x6) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return found;
    found.avx2 = has_bits(b, bit_AVX2);
    found.avx512 = has_bits(saved, 0xe0) &&
                   has_bits(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    found.avx512_vnni = has_bits(c, 1U << 11);
    if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d)) {
        found.avx_vnni = has_bits(a, 1U << 4);
        found.avx512_bf16 = has_bits(a, 1U << 5);
    }
    return found;
}

static void do_without_vnni(isa *level) {
    level->gemm[GEMM_U8S8_VNNI] = level->gemm[GEMM_PAIRED_I16] = NULL;
    level->gemm[GEMM_SCALED_I16] = level->gemm[GEMM_I16];
}

static block_kernels x86_blocks(const features *found, bool wide) {
    block_kernels blocks = generic_blocks;
    (void)found, (void)wide;
#ifdef HAVE_AVX2
    blocks = avx2_blocks;
#endif
#if defined(HAVE_AVX2) && defined(HAVE_DOT_INSTRUCTIONS)
    if (found->avx_vnni) blocks.gemm = &avx2_vnni_gemm;
#endif
#if defined(HAVE_AVX512) && defined(HAVE_DOT_INSTRUCTIONS)
    if (wide) blocks = avx512_blocks;
    if (!found->avx512_bf16) blocks.floats[FLOATS_BF16_INPUT] = NULL;
#endif
    blocks.streams = is_amd(); /* Intel's cores keep such lines in a sliver of the first cache */
    return blocks;
}
#endif

#ifdef HAVE_NEON
static block_kernels arm_blocks(void) {
    block_kernels blocks = neon_blocks;
#ifdef HWCAP_ASIMDDP
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) {
        blocks.gemv[0] = &neon_dot_gemv;
        blocks.gemv[1] = &neon_dot_gemv_limbs;
        blocks.gemm = &neon_dot_gemm;
    }
#endif
    return blocks;
}
#endif

int cpu_levels(isa levels[MAX_LEVELS]) {
    int count = 0;
#if defined(HAVE_AVX2) || defined(HAVE_AVX512)
    const features found = read_features();
#endif
#ifdef HAVE_AVX512
    if (found.avx512) {
        levels[count] = avx512_isa;
        levels[count].blocks = x86_blocks(&found, found.avx512_vnni);
        if (!found.avx512_vnni) do_without_vnni(&levels[count]);
        if (!found.avx512_bf16) levels[count].gemm[GEMM_BF16] = NULL;
        count++;
    }
#endif
#ifdef HAVE_AVX2
    if (found.avx2) {
        levels[count] = avx2_isa;
        levels[count].blocks = x86_blocks(&found, false);
        if (!found.avx_vnni) do_without_vnni(&levels[count]);
        count++;
    }
#endif
#ifdef HAVE_NEON
    levels[count] = neon_isa;
    levels[count++].blocks = arm_blocks();
#endif
    levels[count] = generic_isa;
    levels[count++].blocks = generic_blocks;
    return count;
}

/* Linux lists the first level's data cache as index 0, and the second level as index 2. */
static int64_t listed_cache_bytes(int level) {
    FILE *file = fopen(level == 1 ? "/sys/devices/system/cpu/cpu0/cache/index0/size"
                                  : "/sys/devices/system/cpu/cpu0/cache/index2/size",
                       "re");
    if (!file) return 0;
    char text[8];
    int64_t kibibytes = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return kibibytes * 1024;
}

int64_t cpu_cache_bytes(int level) {
    int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
#endif
    if (bytes <= 0) bytes = listed_cache_bytes(level);
    if (bytes < (level == 1 ? 8 << 10 : 64 << 10)) bytes = level == 1 ? 32 << 10 : 512 << 10;
    return bytes;
}

/* Intel's cores leave them to microcode. AMD's, since Zen, and arm64's do them in hardware. */
bool cpu_is_slow_on_subnormals(void) {
#ifdef __x86_64__
    return !is_amd();
#else
    return false;
#endif
}

/* On Intel's cores, additions take the multipliers' ports. */
bool cpu_has_separate_adders(void) {
#ifdef __x86_64__
    return is_amd();
#else
    return false;
#endif
}

static uint64_t set_flushing(bool flushes) {
    uint64_t mode = 0, bits = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
    bits = 0x8040; /* flush to zero, and denormals are zero */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    bits = 1U << 24;
#endif
    cpu_restore_mode(flushes ? mode | bits : mode & ~bits);
    return mode;
}

uint64_t cpu_flush_subnormals(void) { return set_flushing(true); }

uint64_t cpu_keep_subnormals(void) { return set_flushing(false); }

void cpu_restore_mode(uint64_t mode) {
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}
