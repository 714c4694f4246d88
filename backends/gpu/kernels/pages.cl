/* What the kernels of a paged cache share. */
#include "early.cl"
#include "packs.cl"
#include "paged_arguments.h"
#include "rolled_on_cpu.cl"

typedef ARGUMENT const page_table *table_of;

/* A row's position, or -1 after reporting that it lies in none of the row's pages. */
FUNCTION int position_of(table_of table, memory positions, memory faults, int64_t row) {
    const int64_t position = AS(int64_t, positions)[row];
    const int size = table->width * table->page_size;
    if (position >= 0 && position < size) return (int)position;
    report_fault(faults, FAULT_INDEX, position, (uint32_t)size);
    return -1;
}

/* The page that holds a position, or -1 after reporting that the cache has no such. */
FUNCTION int page_of(table_of table, memory pages, memory faults, int64_t row, int position) {
    const int64_t page = AS(int64_t, pages)[row * table->width + position / table->page_size];
    if (page >= 0 && page < table->page_count) return (int)page;
    report_fault(faults, FAULT_INDEX, page, (uint32_t)table->page_count);
    return -1;
}

FUNCTION float float_at(memory base, int dtype, int64_t at) {
    return load_float(base + at * dtype_bytes(dtype), dtype, 0);
}

FUNCTION void set_float_at(memory base, int dtype, int64_t at, float value) {
    store_float(base + at * dtype_bytes(dtype), dtype, 0, value);
}
