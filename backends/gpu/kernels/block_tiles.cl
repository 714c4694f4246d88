/* The product of a matrix of blocks with many vectors, in tiles of 64 rows and 64 tokens. A step
 * decodes some blocks of each row into local memory: four as bytes, or one as floats.
 *
 * Each 32 work-items have a quarter of the tile, laid out as mma.sync has it: lane 4 g + t has the
 * rows g + 8 r, and the tokens 2 t + 8 n and the next. */
#include "block_product.cl"
#include "block_rounding.cl"

#define STEP (AS_CODES ? 4 : 1)
#define PITCH 36 /* in words; the padding spreads eight rows over all banks */
#define EACH_ROW UNROLL for (int r = 0; r < 4; r++)
#define EACH_TOKEN UNROLL for (int t = 0; t < 8; t++)
#define OWN_ROW(r) (LOCAL_ID / 64 * 32 + LOCAL_ID % 32 / 4 + 8 * (r))
#define OWN_TOKEN(t) (LOCAL_ID / 32 % 2 * 32 + LOCAL_ID % 4 * 2 + (t) / 2 * 8 + (t) % 2)

/* Beside the codes, four floats for each block. A row has the scale and the offset of each half,
 * and a token its scale, unused, and its scaled sum over each half. Without halves, the first has
 * all. */
typedef struct tile {
    uint32_t words[BLOCK_TILE][PITCH];
    uint32_t scales[STEP][BLOCK_TILE][4];
} tile;

FUNCTION void put_four(LOCAL uint32_t *to, const uint32_t *from) {
    uint4 four = {from[0], from[1], from[2], from[3]};
    *(LOCAL uint4 *)to = four;
}

FUNCTION void put_floats(LOCAL uint32_t *to, const float *from) {
    uint32_t words[4];
    floats_to_words(TN_F32, 4, from, words);
    put_four(to, words);
}

FUNCTION void get_floats(LOCAL const uint32_t *from, float *to) {
    const uint4 four = *(LOCAL const uint4 *)from;
    const uint32_t words[4] = {four.x, four.y, four.z, four.w};
    floats_from_words(TN_F32, 4, words, to);
}

FUNCTION void stage_weights(int layout, memory base, planes_of p, uint32_t at, LOCAL tile *to,
                            int line, int b) {
#if FLOAT_WEIGHTS
    uint32_t words[LOW_BITS(LAYOUT)];
    read_floats(base, p, at, words);
#else
    packed_block packed = {{0}};
    block w;
    read_block(base, p, layout, at, &packed);
    decode_block(&packed, p, layout, &w);
#endif
#if AS_CODES
    const float scales[4] = {w.scale[0], w.minimum[0] - w.scale[0] * w.zero[0], w.scale[1],
                             w.minimum[1] - w.scale[1] * w.zero[1]};
    put_four(&to->words[line][8 * b], w.codes);
    put_four(&to->words[line][8 * b + 4], w.codes + 4);
    put_floats(to->scales[b][line], scales);
#else
    EACH_WORD {
        float values[4];
#if FLOAT_WEIGHTS
        UNROLL for (int i = 0; i < 4; i++) values[i] =
            float_in_words(float_dtype(LAYOUT), words, 4 * j + i);
#else
        block_values(&w, layout, j, values);
#endif
        put_floats(&to->words[line][4 * j], values);
    }
#endif
}

FUNCTION void stage_input(memory input, int blocks, int token, int at, bool halves, LOCAL tile *to,
                          int line, int b) {
    uint32_t words[4];
    UNROLL for (int plane = 0; plane < (AS_CODES ? 2 : FLOAT_PLANES); plane++) {
        read_input(input, blocks, token, plane, at, words);
        put_four(&to->words[line][8 * b + 4 * plane], words);
    }
#if AS_CODES
    read_input(input, blocks, token, 2, at, words);
    const float scale = BITS_FLOAT(words[0]), first = BITS_FLOAT(words[1]),
                second = BITS_FLOAT(words[2]);
    const float scales[4] = {scale, 0, scale * (halves ? first : first + second), scale * second};
    put_floats(to->scales[b][line], scales);
#endif
}

/* The same from an input that has not been prepared. */
FUNCTION void stage_raw_input(ARGUMENT const block_product_arguments *p, memory input,
                              int64_t token, int at, LOCAL uint32_t *to) {
    const int first = at * BLOCK_COLUMNS, count = p->raw_columns - first;
    float largest = 0;
    input += (token * p->raw_columns + first) * dtype_bytes(p->dtype);
    UNROLL_BY_FOUR for (int i = 0; i < BLOCK_COLUMNS; i++) {
        const float x = i < count ? load_float(input, p->dtype, i) : 0;
        largest = larger_magnitude(largest, x);
        to[i] = FLOAT_BITS(p->round_to == TN_BF16 ? rounded_float(TN_BF16, x) : x);
    }
    const float scale = scale_for(largest);
    NO_UNROLL for (int i = 0; i < BLOCK_COLUMNS && p->round_to == TN_I8; i++) to[i] =
        FLOAT_BITS(code_for(BITS_FLOAT(to[i]), scale) * scale);
}

#if HAS_TENSOR_CORES
/* C[16, 8] += A[16, 32] B[32, 8] in bytes. The registers are those of mma_f16, with four numbers
 * where that has two. */
FUNCTION void mma_s8(int *c, const uint32_t *rows, const uint32_t *columns) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(columns[0]), "r"(columns[1]));
}
#endif

#if AS_CODES
/* The exact dot products over the words [first, end) of block `b`: one half of it, or both. */
FUNCTION void dot_codes(LOCAL const tile *w, LOCAL const tile *x, int b, int first, int end,
                        float dots[4][8]) {
#if HAS_TENSOR_CORES
    /* A sum that starts at the bits of 1.5 * 2^23 is a float, which spares a slow conversion. */
    const int word = 8 * b + LOCAL_ID % 4, token = LOCAL_ID / 32 % 2 * 32 + LOCAL_ID % 32 / 4;
    UNROLL for (int r = 0; r < 4; r += 2) {
        uint32_t rows[4];
        UNROLL for (int i = 0; i < 4; i++) {
            const bool is_used = i < 2 ? first == 0 : end == 8;
            rows[i] = is_used ? w->words[OWN_ROW(r + i % 2)][word + i / 2 * 4] : 0;
        }
        UNROLL for (int t = 0; t < 8; t += 2) {
            const uint32_t tokens[2] = {x->words[token + 4 * t][word],
                                        x->words[token + 4 * t][word + 4]};
            int sums[4] = {0x4b400000, 0x4b400000, 0x4b400000, 0x4b400000};
            mma_s8(sums, rows, tokens);
            UNROLL for (int i = 0; i < 4; i++) dots[r + i / 2][t + i % 2] =
                BITS_FLOAT((uint32_t)sums[i]) - 12582912.0f;
        }
    }
#else
    EACH_ROW EACH_TOKEN {
        int sum = 0;
        UNROLL for (int j = first; j < end; j++) {
            sum = dot_bytes((int)w->words[OWN_ROW(r)][8 * b + j],
                            (int)x->words[OWN_TOKEN(t)][8 * b + j], sum);
        }
        dots[r][t] = (float)sum;
    }
#endif
}

FUNCTION void add_codes(LOCAL const tile *w, LOCAL const tile *x, int b, int first, int end,
                        float sums[4][8]) {
    const int h = first / 4;
    float dots[4][8], rows[4][4];
    dot_codes(w, x, b, first, end, dots);
    EACH_ROW get_floats(w->scales[b][OWN_ROW(r)], rows[r]);
    EACH_TOKEN {
        float token[4];
        get_floats(x->scales[b][OWN_TOKEN(t)], token);
        EACH_ROW sums[r][t] += rows[r][2 * h] * token[0] * dots[r][t];
        EACH_ROW sums[r][t] += rows[r][2 * h + 1] * token[2 + h];
    }
}
#else
FUNCTION void add_floats(LOCAL const tile *w, LOCAL const tile *x, float sums[4][8]) {
    for (int k = 0; k < BLOCK_COLUMNS; k += 4) {
        float rows[4][4];
        EACH_ROW get_floats(&w->words[OWN_ROW(r)][k], rows[r]);
        EACH_TOKEN {
            float token[4];
            get_floats(&x->words[OWN_TOKEN(t)][k], token);
            EACH_ROW UNROLL for (int i = 0; i < 4; i++) sums[r][t] += rows[r][i] * token[i];
        }
    }
}
#endif

KERNEL(block_tiles, block_product_arguments) {
    LOCAL_ARRAY tile tiles[2];
    LOCAL tile *w = tiles, *x = tiles + 1;
    block_work work;
    FIND_WORK(work, a.token_runs);
    planes_of p = &work.part->planes;
    const int first_row = work.row_run * BLOCK_TILE, first_token = work.token_run * BLOCK_TILE;
    const bool halves =
        has_halves(LAYOUT == OTHER_LAYOUT && LAYOUT != ANY_LAYOUT ? LAYOUT : p->layout);

    float sums[4][8] = {{0}};
    for (int first = 0; first < p->blocks; first += STEP) {
        /* Past the last row, token or block, it reads that again. */
        UNROLL for (int n = 0; n < (AS_CODES ? 2 : 1); n++) {
            const int item = LOCAL_ID + n * GROUP_SIZE, line = item / STEP % BLOCK_TILE,
                      b = item % STEP;
            const int at = min_int(first + b, p->blocks - 1);
            const int row = min_int(first_row + line, p->rows - 1);
            if (AS_CODES || item < BLOCK_TILE)
                WITH_LAYOUT(p, stage_weights, BUFFER(3), p, row * p->blocks + at, w, line, b);
            const int token = min_int(first_token + line, a.tokens - 1);
            if (AS_CODES || (item >= BLOCK_TILE && !a.raw_columns))
                stage_input(BUFFER(4), p->blocks, token, at, halves, x, line, b);
            else if (item >= BLOCK_TILE)
                stage_raw_input(&a, BUFFER(4), token, at, x->words[line]);
        }
        BARRIER();
#if AS_CODES
        for (int b = 0; b < min_int(STEP, p->blocks - first); b++) {
            if (halves) add_codes(w, x, b, 0, 4, sums);
            if (halves) add_codes(w, x, b, 4, 8, sums);
            if (!halves) add_codes(w, x, b, 0, 8, sums);
        }
#else
        add_floats(w, x, sums);
#endif
        BARRIER();
    }

    /* Each of the two takes 32 rows of the results, which are then written in their order. */
    EACH_TOKEN EACH_ROW tiles[LOCAL_ID / 64].words[OWN_TOKEN(t)][OWN_ROW(r) % 32] =
        FLOAT_BITS(sums[r][t]);
    BARRIER();
    const int row = LOCAL_ID % BLOCK_TILE, tokens = min_int(a.tokens - first_token, BLOCK_TILE);
    for (int t = LOCAL_ID / BLOCK_TILE; t < tokens && first_row + row < p->rows; t += 2)
        write_result(&work, a.dtype, first_token + t, first_row + row,
                     BITS_FLOAT(tiles[row / 32].words[t][row % 32]));
}
