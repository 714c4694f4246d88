/* The product of a matrix of blocks with TOKENS vectors, which takes as long as reading the matrix.
 * A run of lanes shares ROWS rows. Each lane reads one block of them all before it uses any, and
 * since no kernel writes the weights, it need not wait for the one that prepares the input. */
#include "block_product.cl"
#include "early.cl"

#define ROWS VECTOR_ROWS(LAYOUT)
#define IS_ONE_TOKEN (TOKENS == 1 && LAYOUT != ANY_LAYOUT)
#define SUMS (ROWS * TOKENS)
#define EACH_ROW UNROLL for (int r = 0; r < ROWS; r++)
#define EACH_TOKEN UNROLL for (int t = 0; t < TOKENS; t++)

/* The lanes whose sums are added by shuffles, before they go through local memory. */
#if HAS_WARPS
#define SUMMED WARP_SIZE
#else
#define SUMMED 1
#endif

/* Past the last row and the last token, it works on those again. */
typedef struct vector_place {
    memory weights, input;
    uint32_t first_blocks[ROWS];
    int tokens[TOKENS];
    int lane, lanes;
} vector_place;

#if AS_CODES
FUNCTION float dot_block(const block *w, int layout, const uint32_t *x) {
    int dots[2] = {0, 0};
    EACH_WORD dots[j / 4] = dot_bytes((int)w->codes[j], (int)x[j], dots[j / 4]);
    float sums[2] = {BITS_FLOAT(x[9]), BITS_FLOAT(x[10])}, total = 0;
    if (!has_halves(layout)) {
        dots[0] += dots[1];
        sums[0] += sums[1];
    }
    UNROLL for (int h = 0; h < 2; h++) {
        if (h == 1 && !has_halves(layout)) continue;
        total += w->scale[h] * ((float)dots[h] - w->zero[h] * sums[h]);
        if (has_minimum(layout)) total += w->minimum[h] * sums[h];
    }
    return total * BITS_FLOAT(x[8]);
}
#endif

FUNCTION void multiply(int layout, planes_of p, const vector_place *own, float sums[ROWS][TOKENS]) {
    for (int at = own->lane; at < p->blocks; at += own->lanes) {
#if FLOAT_WEIGHTS
        uint32_t words[ROWS][LOW_BITS(LAYOUT)];
        EACH_ROW read_floats(own->weights, p, own->first_blocks[r] + at, words[r]);
        AWAIT_EARLIER();
#else
        packed_block packed[ROWS] = {{{0}}};
        block w[ROWS];
        EACH_ROW read_block(own->weights, p, layout, own->first_blocks[r] + at, &packed[r]);
        AWAIT_EARLIER();
        EACH_ROW decode_block(&packed[r], p, layout, &w[r]);
#endif
#if AS_CODES
        EACH_TOKEN {
            uint32_t x[4 * CODE_PLANES];
            UNROLL for (int plane = 0; plane < CODE_PLANES; plane++) {
                read_input(own->input, p->blocks, own->tokens[t], plane, at, x + 4 * plane);
            }
            EACH_ROW sums[r][t] += dot_block(&w[r], layout, x);
        }
#else
        EACH_WORD {
            float values[ROWS][4];
#if FLOAT_WEIGHTS
            EACH_ROW UNROLL for (int i = 0; i < 4; i++) {
                values[r][i] = float_in_words(float_dtype(LAYOUT), words[r], 4 * j + i);
            }
#else
            EACH_ROW block_values(&w[r], layout, j, values[r]);
#endif
            EACH_TOKEN {
                uint32_t x[4];
                read_input(own->input, p->blocks, own->tokens[t], j, at, x);
                EACH_ROW UNROLL for (int i = 0; i < 4; i++) sums[r][t] +=
                    values[r][i] * BITS_FLOAT(x[i]);
            }
        }
#endif
    }
}

/* Leaves each sum's total over SUMMED lanes in `parts`. While a lane has several sums, it hands
 * half of them to its partner and takes the partner's other half, so each shuffle does for two. */
FUNCTION void share_sums(float sums[ROWS][TOKENS], LOCAL float parts[SUMS][GROUP_SIZE / SUMMED]) {
#if HAS_WARPS
    float own[SUMS];
    EACH_TOKEN EACH_ROW own[t * ROWS + r] = sums[r][t];
    UNROLL for (int step = 0; step < 5; step++) {
        const int bit = 16 >> step, kept = SUMS >> (step + 1);
        const bool is_upper = LANE_ID & bit;
        if (!kept) own[0] += shuffle_xor(own[0], bit);
        UNROLL for (int i = 0; i < SUMS / 2; i++) {
            if (i >= kept) continue;
            const float given = is_upper ? own[i] : own[i + kept];
            own[i] = (is_upper ? own[i + kept] : own[i]) + shuffle_xor(given, bit);
        }
    }
    if (LANE_ID % (WARP_SIZE / SUMS) == 0) parts[LANE_ID / (WARP_SIZE / SUMS)][WARP_ID] = own[0];
#else
    EACH_TOKEN EACH_ROW parts[t * ROWS + r][LOCAL_ID] = sums[r][t];
#endif
}

KERNEL(block_vector, block_product_arguments) {
    LOCAL_ARRAY float parts[SUMS][GROUP_SIZE / SUMMED];
    LET_NEXT_START();
    block_work work;
    FIND_WORK(work, IS_ONE_TOKEN ? 1 : a.token_runs);
    planes_of p = &work.part->planes;
    vector_place own = {BUFFER(3), BUFFER(4)};
    own.lanes = a.lanes;
    own.lane = LOCAL_ID & (a.lanes - 1);
    const int first_row =
        (work.row_run * (GROUP_SIZE >> a.lanes_shift) + (LOCAL_ID >> a.lanes_shift)) * ROWS;
    EACH_ROW own.first_blocks[r] = min_int(first_row + r, p->rows - 1) * p->blocks;
    EACH_TOKEN own.tokens[t] =
        IS_ONE_TOKEN ? 0 : min_int(work.token_run * TOKENS + t, a.tokens - 1);

    float sums[ROWS][TOKENS] = {{0}};
    WITH_LAYOUT(p, multiply, p, &own, sums);
    AWAIT_EARLIER();

    share_sums(sums, parts);
    BARRIER();
    const int row = first_row + own.lane % ROWS, token = work.token_run * TOKENS + own.lane / ROWS;
    if (own.lane >= SUMS || row >= p->rows || token >= a.tokens) return;
    float sum = 0;
    for (int i = 0; i < GROUP_SIZE / SUMMED; i++)
        if (i * SUMMED < a.lanes) sum += parts[own.lane][(LOCAL_ID - own.lane) / SUMMED + i];
    write_result(&work, a.dtype, token, row, sum);
}
