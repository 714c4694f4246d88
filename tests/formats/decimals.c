/* Text is read to the same bits as the C library reads it, whichever way a row takes. */
#include "tests/tap.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 9000, COLUMNS = 4, CELL_BYTES = 48 };

static uint64_t draw(void) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return state >> 11;
}

/* Among them are numbers on and beside the middle of two floats, and of two doubles. */
static void spell(char *cell, int kind) {
    const double x = ldexp((double)draw(), -(int)(draw() % 90)) * (draw() % 2 ? 1 : -1);
    const unsigned long long odd = (draw() | UINT64_C(1) << 52) * 2 + 1;
    const double middle = ((double)(float)x + (double)nextafterf((float)x, 0)) / 2;
    switch (kind) {
    case 0: snprintf(cell, CELL_BYTES, "%.17g", x); break;
    case 1: snprintf(cell, CELL_BYTES, "%.*f", (int)(draw() % 9), x); break;
    case 2: snprintf(cell, CELL_BYTES, "%.*e", (int)(draw() % 21), x); break;
    case 3: snprintf(cell, CELL_BYTES, "%llu.%s", odd, draw() % 2 ? "0" : "01"); break;
    case 4: snprintf(cell, CELL_BYTES, "%.19g", middle); break;
    default: snprintf(cell, CELL_BYTES, "%s", draw() % 2 ? "-0.0" : "18446744073709551617"); break;
    }
}

static void check_reading(tn_scope *s, char (*cells)[CELL_BYTES], tn_dtype dtype) {
    const tn_attr option = tn_attr_int("dtype", dtype);
    tn_tensor *table = tn_load_with(s, tap_scratch_path("numbers.csv"), &option, 1);
    const double *read = tn_data(s, tn_to(s, table, TN_F64, NULL), TN_F64);
    int same = 0;
    for (; read && same < ROWS * COLUMNS; same++) {
        const char *cell = cells[same];
        const double expected = dtype == TN_F32 ? strtof(cell, NULL) : strtod(cell, NULL);
        if (read[same] != expected || signbit(read[same]) != signbit(expected)) break;
    }
    if (!tap_ok(same == ROWS * COLUMNS, "numbers are read as %s exactly", tn_dtype_name(dtype)))
        tap_note("not %s %s", cells[same], tn_scope_message(s));
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    static char cells[ROWS * COLUMNS][CELL_BYTES];
    FILE *file = fopen(tap_scratch_path("numbers.csv"), "w");
    for (int i = 0; file && i < ROWS * COLUMNS; i++) {
        spell(cells[i], (int)(draw() % 6));
        fprintf(file, "%s%c", cells[i], (i + 1) % COLUMNS ? ',' : '\n');
    }
    if (file) fclose(file);
    check_reading(s, cells, TN_F64);
    check_reading(s, cells, TN_F32);
    tn_scope_free(s);
    return tap_done();
}
