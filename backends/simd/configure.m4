dnl The instruction sets that the simd backend is compiled for.

dnl TN_SIMD_LEVEL(NAME, FLAGS, HEADER, STATEMENT): sets NAME_FLAGS, and HAVE_NAME if it compiles.
AC_DEFUN([TN_SIMD_LEVEL], [
AC_CACHE_CHECK([whether $CC compiles for $1], [tn_cv_simd_$1], [
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS $2"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <$3>]], [[$4]])],
        [tn_cv_simd_$1=yes], [tn_cv_simd_$1=no])
    CFLAGS=$saved_CFLAGS])
AS_IF([test "x$tn_cv_simd_$1" = xyes], [
    simd_levels="$simd_levels $1"
    SIMD_DEFINES="$SIMD_DEFINES -DHAVE_[]m4_toupper([$1])"])
AC_SUBST(m4_toupper([$1])[_FLAGS], ["$2"])
AM_CONDITIONAL([HAVE_]m4_toupper([$1]), [test "x$tn_cv_simd_$1" = xyes])
])

simd_levels=generic
SIMD_DEFINES=
TN_SIMD_LEVEL([avx2], [-mavx2 -mfma -mf16c], [immintrin.h],
    [__m256 x = _mm256_setzero_ps(); (void)_mm256_fmadd_ps(x, x, x); (void)_mm_cvtsi64_si128(0);])
TN_SIMD_LEVEL([avx512], [-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma], [immintrin.h],
    [(void)_mm512_reduce_add_ps(_mm512_setzero_ps()); (void)_mm_cvtsi64_si128(0);])
TN_SIMD_LEVEL([neon], [], [arm_neon.h], [(void)vsqrtq_f32(vdupq_n_f32(1));])

AC_CACHE_CHECK([whether the assembler knows VNNI and BF16], [tn_cv_simd_dots],
    [AC_COMPILE_IFELSE([AC_LANG_PROGRAM([],
        [[__asm__ volatile("%{vex%} vpdpbusd %%ymm0, %%ymm0, %%ymm0" : : );
          __asm__ volatile("vdpbf16ps %%zmm0, %%zmm0, %%zmm0" : : );]])],
        [tn_cv_simd_dots=yes], [tn_cv_simd_dots=no])])
AS_IF([test "x$tn_cv_simd_dots" = xyes], [SIMD_DEFINES="$SIMD_DEFINES -DHAVE_DOT_INSTRUCTIONS"])

AC_SUBST([SIMD_DEFINES])
TN_SUMMARY([backend simd], [built for $simd_levels])
