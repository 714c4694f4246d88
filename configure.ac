AC_PREREQ([2.69])
AC_INIT([tenon], [1.1.0])
dnl Autoconf tidies up with `rm -f core`, which would trip over our folder of that name.
rm() {
    for tn_word; do
        shift
        test "x$tn_word" = xcore || set -- "$[]@" "$tn_word"
    done
    command rm "$[]@"
}

AC_CONFIG_SRCDIR([include/tenon/tenon.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static dlopen])
AC_CANONICAL_HOST
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat the compiler's warnings as errors])])
WARNING_FLAGS="-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes"
AS_IF([test "x$enable_werror" = xyes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])

dnl Packed relocations make the library and each plugin up to a tenth smaller. Plugins call no code
dnl that throws, so they need no unwind tables either; a debugger has those from -g.
AC_CACHE_CHECK([whether the linker packs relocations], [tn_cv_packs_relocations], [
    saved_LDFLAGS=$LDFLAGS
    LDFLAGS="$LDFLAGS -Wl,--fatal-warnings,-z,pack-relative-relocs"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <features.h>
#if !__GLIBC_PREREQ(2, 36)
#error its loader cannot unpack them
#endif]])], [tn_cv_packs_relocations=yes], [tn_cv_packs_relocations=no])
    LDFLAGS=$saved_LDFLAGS])
AS_IF([test "x$tn_cv_packs_relocations" = xyes], [SMALL_LDFLAGS=-Wl,-z,pack-relative-relocs])
AC_SUBST([SMALL_LDFLAGS])
AC_SUBST([SMALL_CFLAGS], ["-fno-asynchronous-unwind-tables -fno-unwind-tables"])

dnl Probed apart from LIBS, so that only the targets that ask for them link them.
saved_LIBS=$LIBS
LIBS=
AC_SEARCH_LIBS([dladdr], [dl], [], [AC_MSG_ERROR([tenon needs dlopen and dladdr])])
AC_SUBST([DL_LIBS], [$LIBS])
LIBS=$saved_LIBS

dnl A program linked against a prefix that the loader does not search must still start.
AS_CASE([$prefix], [/usr], [PC_RPATH=], [PC_RPATH='-Wl,-rpath,${libdir}'])
AC_SUBST([PC_RPATH])
AC_SUBST([plugindir], ['${libdir}/tenon'])
TN_RELATIVE([BIN_TO_LIB], [$bindir], [$libdir])
TN_RELATIVE([LIB_TO_INCLUDE], [$libdir], [$includedir])
AM_CONDITIONAL([CROSS_COMPILING], [test "x$cross_compiling" = xyes])

TN_SUMMARY([backend reference], [built])
m4_include([backends/simd/configure.m4])
m4_include([backends/openblas/configure.m4])
m4_include([backends/opencl/configure.m4])
m4_include([backends/cuda/configure.m4])
TN_SUMMARY([plugin onnx], [built])
TN_SUMMARY([plugin savedmodel], [built])
m4_include([plugins/configure.m4])
m4_include([plugins/mpi/configure.m4])
m4_include([lib/text/configure.m4])

AC_CONFIG_FILES([Makefile tenon.pc])
AC_CONFIG_FILES([packaging/tenon-config.cmake packaging/tenon-config-version.cmake])
AC_OUTPUT

AS_ECHO(["
tenon $PACKAGE_VERSION, to be installed in $prefix:
$tn_summary
"])
