# The tensor ABI and the operator registry.
include core/os/Makefile.am
include core/base/Makefile.am
include core/device/Makefile.am
include core/tensor/Makefile.am
include core/registry/Makefile.am
