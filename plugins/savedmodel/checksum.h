/* CRC-32C, as TensorFlow's files store it. */
#ifndef TENON_PLUGINS_SAVEDMODEL_CHECKSUM_H
#define TENON_PLUGINS_SAVEDMODEL_CHECKSUM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* By the CPU's own instruction, where it has one; and by tables, on any CPU. `so_far` starts
 * as 0. */
uint32_t crc32c(uint32_t so_far, const uint8_t *bytes, size_t size);
uint32_t crc32c_portable(uint32_t so_far, const uint8_t *bytes, size_t size);

/* What is stored is rotated and offset, so that data which holds checksums checks well too. */
static inline uint32_t crc_masked(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8U; }

/* A fuzzer could not guess checksums, and would never reach what lies behind them. */
static inline bool crc_differs(uint32_t crc, uint64_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    stored = crc_masked(crc);
#endif
    return crc_masked(crc) != stored;
}

#endif
