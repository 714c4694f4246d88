/* Reads the protobuf wire format in place. */
#include "plugins/protobuf/reader.h"

#include <string.h>

enum { LONGEST_VARINT = 10, LARGEST_FIELD_NUMBER = (1 << 29) - 1 };

static void skip(pb_bytes *rest, size_t count) {
    rest->data += count;
    rest->size -= count;
}

static inline bool take_varint(pb_bytes *rest, uint64_t *bits) {
    *bits = 0;
    for (size_t i = 0; i < rest->size && i < LONGEST_VARINT; i++) {
        *bits |= (uint64_t)(rest->data[i] & 0x7f) << (7 * i);
        if (rest->data[i] < 0x80) {
            skip(rest, i + 1);
            return true;
        }
    }
    return false;
}

static inline bool take_number(pb_bytes *rest, pb_wire wire, uint64_t *bits) {
    if (wire == PB_VARINT) return take_varint(rest, bits);
    size_t width = wire == PB_FIXED32 ? 4 : 8;
    if ((wire != PB_FIXED32 && wire != PB_FIXED64) || rest->size < width) return false;
    *bits = 0;
    for (size_t i = 0; i < width; i++) *bits |= (uint64_t)rest->data[i] << (8 * i);
    skip(rest, width);
    return true;
}

bool pb_next(pb_bytes *rest, pb_field *field) {
    pb_bytes after = *rest;
    uint64_t key, length;
    if (!take_varint(&after, &key) || key >> 3 == 0 || key >> 3 > LARGEST_FIELD_NUMBER)
        return false;
    *field = (pb_field){.number = (uint32_t)(key >> 3), .wire = (pb_wire)(key & 7)};
    if (field->wire == PB_BYTES) {
        if (!take_varint(&after, &length) || length > after.size) return false;
        field->bytes = (pb_bytes){after.data, (size_t)length};
        skip(&after, (size_t)length);
    } else if (!take_number(&after, field->wire, &field->bits)) {
        return false;
    }
    *rest = after;
    return true;
}

bool pb_is_whole(pb_bytes message) {
    pb_field field;
    while (pb_next(&message, &field)) continue;
    return message.size == 0;
}

size_t pb_count(pb_bytes message, uint32_t number) {
    size_t count = 0;
    for (pb_field field; pb_next(&message, &field);) count += field.number == number;
    return count;
}

pb_field pb_last(pb_bytes message, uint32_t number) {
    pb_field last = {0};
    for (pb_field field; pb_next(&message, &field);)
        if (field.number == number) last = field;
    return last;
}

pb_numbers pb_numbers_of(pb_bytes message, uint32_t number, pb_wire wire) {
    return (pb_numbers){.rest = message, .number = number, .wire = wire};
}

bool pb_next_number(pb_numbers *numbers, uint64_t *bits) {
    while (numbers->packed.size == 0) {
        pb_field field;
        if (!pb_next(&numbers->rest, &field)) {
            numbers->damaged = numbers->rest.size != 0;
            return false;
        }
        if (field.number != numbers->number) continue;
        if (field.wire != PB_BYTES) {
            *bits = field.bits;
            numbers->damaged = field.wire != numbers->wire;
            return !numbers->damaged;
        }
        numbers->packed = field.bytes;
    }
    numbers->damaged = !take_number(&numbers->packed, numbers->wire, bits);
    return !numbers->damaged;
}

int64_t pb_count_numbers(pb_numbers numbers) {
    int64_t count = 0;
    for (uint64_t bits; pb_next_number(&numbers, &bits);) count++;
    return numbers.damaged ? -1 : count;
}

float pb_float(uint64_t bits) {
    uint32_t low = (uint32_t)bits;
    float value;
    memcpy(&value, &low, sizeof value);
    return value;
}

bool pb_equals(pb_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && (!bytes.size || !memcmp(bytes.data, text, bytes.size));
}
