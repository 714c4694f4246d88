/* The tiles of attention's forward and backward passes.
 *
 * A group keeps ROWS rows of some operands in local memory, and streams two others past them, STEP
 * rows at a time. Rows are padded with zeros to HEAD features. A work-item has, in registers,
 * OWN_ROWS x OWN_COLUMNS of the [ROWS, STEP] scores and OWN_ROWS x OWN_FEATURES of the [ROWS, HEAD]
 * sums. Which those are, and how they are multiplied, differs with TENSOR_CORES. */
#include "attention_operands.cl"
#include "warp.cl"

#define EACH_ROW UNROLL for (int i = 0; i < OWN_ROWS; i++)
#define EACH_COLUMN UNROLL for (int j = 0; j < OWN_COLUMNS; j++)
#define EACH_FEATURE UNROLL for (int f = 0; f < OWN_FEATURES; f++)

typedef LOCAL uint8_t *tile;

#if TENSOR_CORES
#include "attention_tiles_mma.cl"
#else
#include "attention_tiles_portable.cl"
#endif

/* The workspace comes first, then the stream's stages, then the rows that stay. */
#define STAGE_BYTES (2 * STEP * PITCH)
#define KEPT_AT (WORKSPACE_BYTES + STAGES * STAGE_BYTES)
#if HAS_WARPS
#define TILE_MEMORY(name, kept_tiles) DYNAMIC_LOCAL(name)
#else
#define TILE_MEMORY(name, kept_tiles) LOCAL_ARRAY uint8_t name[KEPT_AT + kept_tiles * ROWS * PITCH]
#endif

/* Fills a tile with `size` rows from `first` on, of the `count` that the operand has. */
FUNCTION void fetch(problem p, const matrices *m, int operand, tile to, int size, int first,
                    int count) {
    const int columns = p->operands[operand].columns, packs = HEAD / TILE_PACK;
    if (p->operands[operand].is_packed) {
        UNROLL for (int done = 0; done < size * packs; done += GROUP_SIZE) {
            int row = (uint32_t)(done + LOCAL_ID) / packs;
            int column = (uint32_t)(done + LOCAL_ID) % packs * TILE_PACK;
            if (done + GROUP_SIZE > size * packs && row >= size) break;
            bool is_inside = first + row < count && column < columns;
            memory from = row_of(p, m, operand, first + row) + column * sizeof(element);
            fetch_pack(to + row * PITCH + column * (16 / TILE_PACK),
                       is_inside ? from : m->of[operand], is_inside);
        }
        return;
    }
    bool is_transposed = p->operands[operand].row < p->operands[operand].column;
    NO_UNROLL for (int n = LOCAL_ID; n < size * HEAD; n += GROUP_SIZE) {
        int row = is_transposed ? n % size : n / HEAD, column = is_transposed ? n / size : n % HEAD;
        bool is_inside = first + row < count && column < columns;
        set_in_tile(to, row, column,
                    is_inside ? element_of(p, m, operand, first + row, column) : 0);
    }
}

/* Rows `begin` to `end` of two operands, which have `count`. `begin` is a multiple of STEP. A loop
 * takes the first step in any case, since PoCL copies all the code that follows a barrier which may
 * be skipped. */
typedef struct stream {
    int first, second; /* operands; the second may be NO_OPERAND */
    int begin, end, count;
} stream;
#define NO_OPERAND (-1)

FUNCTION tile stage_of(tile shared, int at) {
    return shared + WORKSPACE_BYTES + (uint32_t)at / STEP % STAGES * STAGE_BYTES;
}

FUNCTION void fetch_step(problem p, const matrices *m, const stream *s, tile shared, int at) {
    fetch(p, m, s->first, stage_of(shared, at), STEP, at, s->count);
    if (s->second != NO_OPERAND)
        fetch(p, m, s->second, stage_of(shared, at) + STEP * PITCH, STEP, at, s->count);
}

FUNCTION void start_stream(problem p, const matrices *m, const stream *s, tile shared) {
    if (STAGES == 2) fetch_step(p, m, s, shared, s->begin);
}

/* The first operand's tile for the step from `at`; the second's follows it. Whatever else has been
 * fetched is then there too. With two stages, the next step is on its way. */
FUNCTION tile await_step(problem p, const matrices *m, const stream *s, tile shared, int at) {
    await_tiles();
#if STAGES == 2
    if (at + STEP < s->end) fetch_step(p, m, s, shared, at + STEP);
#else
    fetch_step(p, m, s, shared, at);
    await_tiles();
#endif
    return stage_of(shared, at);
}

/* A group's matrix, its first row there, and its split of the keys. With causality later queries
 * have more to do, so they go first. */
typedef struct share {
    uint32_t batch;
    int block, split;
} share;

FUNCTION share share_of(problem p, uint32_t group, bool starts_at_the_end) {
    share own;
    own.split = divmod(&group, p->splits);
    int inner = divmod(&group, p->batch_is_inner ? p->batches : p->blocks);
    own.batch = p->batch_is_inner ? inner : group;
    own.block = p->batch_is_inner ? group : inner;
    if (starts_at_the_end) own.block = p->blocks.size - 1 - own.block;
    return own;
}

/* Whether any of a matrix's flags from `first` up to `end` is set. */
FUNCTION bool is_flagged(problem p, memory scratch, uint32_t batch, int first, int end) {
    GLOBAL uint32_t *flags = AS(uint32_t, scratch) + p->flags_at + (int64_t)batch * p->flag_count;
    uint32_t any = 0;
    for (int i = first; i < end; i++) any |= flags[i];
    return any != 0;
}

/* With TENSOR_CORES a work-item's columns are pairs, so it reads a packed mask by pairs, and before
 * it waits for the keys. */
typedef struct mask_pairs {
    uint32_t of[OWN_ROWS][(OWN_COLUMNS + 1) / 2];
} mask_pairs;

FUNCTION bool has_mask_pairs(problem p, bool by_keys) {
    return TENSOR_CORES && MASKED && !by_keys && p->operands[ATTENTION_MASK].is_packed;
}

FUNCTION void read_mask_pairs(problem p, const matrices *m, int first_row, int first_key,
                              mask_pairs *pairs) {
    if (!has_mask_pairs(p, false)) return;
    EACH_ROW {
        memory row = row_of(p, m, ATTENTION_MASK, min_int(first_row + own_row(i), p->rows - 1));
        UNROLL for (int j = 0; j < OWN_COLUMNS; j += 2) {
            int pair = min_int(first_key + own_column(j), p->keys - 2) >> 1;
            pairs->of[i][j / 2] =
                p->mask_dtype == TN_BOOL ? AS(uint16_t, row)[pair] : AS(uint32_t, row)[pair];
        }
    }
}

/* Turns products into scores. If `by_keys`, rows are keys and columns are queries. A hidden key's
 * score stays NaN if it is that, as where minus infinity is added. */
FUNCTION void make_scores(problem p, const matrices *m, float scores[OWN_ROWS][OWN_COLUMNS],
                          int first_row, int first_column, const mask_pairs *pairs, bool by_keys) {
    const int rows = by_keys ? p->keys : p->rows, columns = by_keys ? p->rows : p->keys;
    const float scale = BITS_FLOAT(p->scale);
    if (has_mask_pairs(p, by_keys) && p->mask_dtype == TN_BOOL) {
        EACH_ROW EACH_COLUMN {
            bool is_seen = pairs->of[i][j / 2] & 0xff << j % 2 * 8;
            scores[i][j] = scores[i][j] * scale + (is_seen ? 0 : -FLOAT_INFINITY);
        }
    } else if (has_mask_pairs(p, by_keys)) {
        EACH_ROW EACH_COLUMN {
            scores[i][j] = scores[i][j] * scale + float_in_words(DTYPE, pairs->of[i], j);
        }
    } else if (MASKED) {
        EACH_ROW EACH_COLUMN {
            int row = min_int(first_row + own_row(i), rows - 1);
            int column = min_int(first_column + own_column(j), columns - 1);
            scores[i][j] =
                masked_score(p, m, by_keys ? column : row, by_keys ? row : column, scores[i][j]);
        }
    }

    bool meets_diagonal = by_keys ? first_row + ROWS - 1 > first_column
                                  : first_column + STEP - 1 > query_of(p, first_row);
    if (p->is_causal && meets_diagonal) {
        EACH_ROW EACH_COLUMN {
            int row = first_row + own_row(i), column = first_column + own_column(j);
            if (by_keys ? row > column : column > query_of(p, row)) scores[i][j] -= FLOAT_INFINITY;
        }
    }
    if (first_column + STEP > columns) {
        EACH_ROW EACH_COLUMN {
            if (first_column + own_column(j) >= columns) scores[i][j] = -FLOAT_INFINITY;
        }
    }
}

/* The online softmax of a work-item's rows. Each total is over its own columns. */
typedef struct running_softmax {
    float maxima[OWN_ROWS], totals[OWN_ROWS];
} running_softmax;

FUNCTION void start_softmax(running_softmax *r) {
    EACH_ROW {
        r->maxima[i] = -FLOAT_INFINITY;
        r->totals[i] = 0;
    }
}

/* Turns a step's scores into weights, and gives the factors that bring earlier sums to their
 * scale. The difference is taken first, since a mask may be far larger than the scores. */
FUNCTION void advance_softmax(problem p, running_softmax *r, float scores[OWN_ROWS][OWN_COLUMNS],
                              tile shared, float factors[OWN_ROWS]) {
    const float to_log2 = BITS_FLOAT(p->to_log2), headroom = BITS_FLOAT(p->headroom);
    float maxima[OWN_ROWS];
    EACH_ROW {
        maxima[i] = r->maxima[i];
        EACH_COLUMN maxima[i] = fmax(maxima[i], scores[i][j]);
    }
    reduce_rows(maxima, OP_MAXIMUM, shared);
    EACH_ROW {
        float origin = origin_of(maxima[i]);
        factors[i] = weight_of(r->maxima[i] - origin, to_log2, 0);
        r->maxima[i] = maxima[i];
        r->totals[i] *= factors[i];
        EACH_COLUMN {
            scores[i][j] = weight_of(scores[i][j] - origin, to_log2, headroom);
            r->totals[i] += scores[i][j];
        }
    }
}

/* Writes the sums as the operand's rows from `first` on, of the `count` that it has. It may
 * overwrite `kept`, one of the tiles that stay. */
FUNCTION void store_sums(problem p, const matrices *m, int operand, tile kept, int first, int count,
                         float sums[OWN_ROWS][OWN_FEATURES]) {
    const int columns = p->operands[operand].columns, packs = HEAD / TILE_PACK;
    sync_lanes();
    set_own_in_tile(kept, sums);
    sync_lanes();
    /* Each team writes the rows that it has computed. */
    const int team = LOCAL_ID / TEAM_SIZE, lane = LOCAL_ID % TEAM_SIZE;
    if (p->operands[operand].is_packed) {
        UNROLL for (int done = 0; done < TEAM_ROWS * packs; done += TEAM_SIZE) {
            int row = team_row(team, (done + lane) / packs);
            int column = (done + lane) % packs * TILE_PACK;
            if (first + row < count && column < columns)
                store_pack(row_of(p, m, operand, first + row) + column * sizeof(element),
                           kept + row * PITCH + column * (16 / TILE_PACK));
        }
    } else {
        NO_UNROLL for (int n = lane; n < TEAM_ROWS * HEAD; n += TEAM_SIZE) {
            int row = team_row(team, n / HEAD), column = n % HEAD;
            if (first + row < count && column < columns)
                set_element(p, m, operand, first + row, column, get_in_tile(kept, row, column));
        }
    }
}

/* After store_sums, a work-item may write its own elements again. */
#if HAS_WARPS
FUNCTION void order_stores() { warp_sync(); }
#else
FUNCTION void order_stores() { barrier(CLK_GLOBAL_MEM_FENCE); }
#endif
