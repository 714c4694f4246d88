/* The system that this build is for. Each has a folder, which implements the headers here.
 *
 * Nothing in core/os/ knows of scopes. A function that fails says why in errno, unless its comment
 * says otherwise. */
#ifndef TENON_CORE_OS_OS_H
#define TENON_CORE_OS_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/os/linux/types.h"

#endif
