/* Attention's tiles on tensor cores; see attention_tiles.cl. They hold halves. A team is a warp,
 * which has 16 or 32 rows, and a work-item's numbers are its fragments of mma's results. */
#define TEAM_SIZE WARP_SIZE
#define TEAM_ROWS (ROWS / (GROUP_SIZE / WARP_SIZE))
#define OWN_ROWS (TEAM_ROWS / 8)
#define OWN_COLUMNS (STEP / 4)
#define OWN_FEATURES (HEAD / 4)
#define TILE_PACK 8
#define STAGES 2
#define WORKSPACE_BYTES 0

/* An odd number of packs, so that the eight rows of an ldmatrix lie in different banks. */
#define PITCH (2 * HEAD + 16)

#define EACH_ROW_PAIR UNROLL for (int i = 0; i < OWN_ROWS; i += 2)

FUNCTION int team_row(int team, int index) { return team * TEAM_ROWS + index; }
FUNCTION int own_row(int i) { return team_row(WARP_ID, i * 8 + LANE_ID / 4); }
FUNCTION int own_column(int j) { return j / 2 * 8 + LANE_ID % 4 * 2 + j % 2; }
FUNCTION int own_feature(int f) { return own_column(f); }

/* Whether a work-item is the first of those that share its rows. */
FUNCTION bool leads_rows() { return LANE_ID % 4 == 0; }

/* A warp that has none of so many rows only helps to fetch. */
FUNCTION bool has_work(int rows) { return team_row(WARP_ID, 0) < rows; }

FUNCTION void sync_lanes() { warp_sync(); }

FUNCTION void await_tiles() {
    await_copies();
    BARRIER();
}

FUNCTION void fetch_pack(tile to, memory from, bool is_inside) {
    copy_async(local_address(to), from, is_inside ? 16 : 0);
}

FUNCTION void store_pack(memory to, tile from) { *AS(uint4, to) = *(uint4 *)from; }
FUNCTION float get_in_tile(tile t, int row, int column) {
    return load(t + row * PITCH, DTYPE, column);
}
FUNCTION void set_in_tile(tile t, int row, int column, float x) {
    store(t + row * PITCH, DTYPE, column, x);
}

FUNCTION void set_own_in_tile(tile t, float sums[OWN_ROWS][OWN_FEATURES]) {
    EACH_ROW UNROLL for (int f = 0; f < OWN_FEATURES; f += 2) {
        *(uint32_t *)(t + own_row(i) * PITCH + own_feature(f) * 2) =
            pair_from_floats(DTYPE, sums[i][f], sums[i][f + 1]);
    }
}

/* 2^(distance * to_log2 - headroom) */
FUNCTION float weight_of(float distance, float to_log2, float headroom) {
    return QUICK_EXP2(distance * to_log2 - headroom);
}

/* Gives each of a row's four work-items the sum or the maximum of their values. */
FUNCTION void reduce_rows(float values[OWN_ROWS], int op, tile workspace) {
    EACH_ROW UNROLL for (int bit = 1; bit < 4; bit *= 2) {
        float other = shuffle_xor(values[i], bit);
        values[i] = op == OP_ADD ? values[i] + other : fmax(values[i], other);
    }
}

/* Adds a product [16, 16] to four adjacent numbers in each of two rows. */
FUNCTION void multiply_fragments(float *upper, float *lower, const uint32_t *left,
                                 const uint32_t *right) {
    UNROLL for (int n = 0; n < 4; n += 2) {
        float c[4] = {upper[n], upper[n + 1], lower[n], lower[n + 1]};
        if (DTYPE == TN_F16)
            mma_f16(c, left, right + n);
        else
            mma_bf16(c, left, right + n);
        upper[n] = c[0];
        upper[n + 1] = c[1];
        lower[n] = c[2];
        lower[n + 1] = c[3];
    }
}

/* products[ROWS, STEP] = kept[ROWS, HEAD] streamed[STEP, HEAD]^T */
FUNCTION void multiply_tiles(float products[OWN_ROWS][OWN_COLUMNS], tile kept, tile streamed) {
    const int lane = LANE_ID;
    uint32_t left_at = local_address(kept) + team_row(WARP_ID, lane % 16) * PITCH + lane / 16 * 16;
    uint32_t right_at =
        local_address(streamed) + (lane / 16 * 8 + lane % 8) * PITCH + lane / 8 % 2 * 16;
    EACH_ROW EACH_COLUMN products[i][j] = 0;
    UNROLL for (int feature = 0; feature < HEAD; feature += 16) {
        uint32_t left[OWN_ROWS / 2][4], right[4];
        EACH_ROW_PAIR load_matrices(left[i / 2], left_at + i * 8 * PITCH + feature * 2);
        UNROLL for (int j = 0; j < OWN_COLUMNS; j += 4) {
            load_matrices(right, right_at + j * 4 * PITCH + feature * 2);
            EACH_ROW_PAIR multiply_fragments(products[i] + j, products[i + 1] + j, left[i / 2],
                                             right);
        }
    }
}

/* sums[ROWS, HEAD] += weights[ROWS, STEP] streamed[STEP, HEAD]. Two fragments of a result, side by
 * side, are one of a left factor, so the weights stay in their registers. */
FUNCTION void accumulate(float sums[OWN_ROWS][OWN_FEATURES], float weights[OWN_ROWS][OWN_COLUMNS],
                         tile streamed, tile workspace) {
    uint32_t right_at = local_address(streamed) + LANE_ID % 16 * PITCH + LANE_ID / 16 * 16;
    UNROLL for (int j = 0; j < OWN_COLUMNS; j += 4) {
        uint32_t left[OWN_ROWS / 2][4], right[4];
        EACH_ROW_PAIR UNROLL for (int n = 0; n < 4; n++) {
            const float *pair = weights[i + n % 2] + j + n / 2 * 2;
            left[i / 2][n] = pair_from_floats(DTYPE, pair[0], pair[1]);
        }
        UNROLL for (int f = 0; f < OWN_FEATURES; f += 4) {
            load_matrices_transposed(right, right_at + j * 4 * PITCH + f * 8);
            EACH_ROW_PAIR multiply_fragments(sums[i] + f, sums[i + 1] + f, left[i / 2], right);
        }
    }
}
