/* Reads the protobuf wire format in place, never past the end of a message and with no schema. */
#ifndef TENON_PLUGINS_PROTOBUF_READER_H
#define TENON_PLUGINS_PROTOBUF_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pb_bytes {
    const uint8_t *data;
    size_t size;
} pb_bytes;

typedef enum pb_wire { PB_VARINT = 0, PB_FIXED64 = 1, PB_BYTES = 2, PB_FIXED32 = 5 } pb_wire;

/* Whichever of `bits` and `bytes` the wire type does not use is zero, so a field of an unexpected
 * type reads as its default. */
typedef struct pb_field {
    uint32_t number;
    pb_wire wire;
    uint64_t bits;
    pb_bytes bytes;
} pb_field;

/* Takes the next field off `rest`. False at the end and at damage, which leaves `rest`
 * not empty. */
bool pb_next(pb_bytes *rest, pb_field *field);

/* Whether `message` is a run of whole fields. Nested messages are not looked into. */
bool pb_is_whole(pb_bytes message);

/* How often a field occurs, and its last occurrence (all zero without one). */
size_t pb_count(pb_bytes message, uint32_t number);
pb_field pb_last(pb_bytes message, uint32_t number);

/* Walks a repeated number field, whose values may be packed, unpacked or a mixture. */
typedef struct pb_numbers {
    pb_bytes rest;
    pb_bytes packed;
    uint32_t number;
    pb_wire wire;
    bool damaged;
} pb_numbers;

pb_numbers pb_numbers_of(pb_bytes message, uint32_t number, pb_wire wire);
bool pb_next_number(pb_numbers *numbers, uint64_t *bits);

/* How many values the walk would give, or -1 if it would meet damage. */
int64_t pb_count_numbers(pb_numbers numbers);

float pb_float(uint64_t bits);
bool pb_equals(pb_bytes bytes, const char *text);

#endif
