/* Attention's tiles in f32 arithmetic, for any device; see attention_tiles.cl. They hold floats.
 * A team of eight work-items shares every 16th row, and takes columns and packs by turns. */
#define TEAM_SIZE 8
#define TEAMS (GROUP_SIZE / TEAM_SIZE)
#define TEAM_ROWS (ROWS / TEAMS)
#define OWN_ROWS TEAM_ROWS
#define OWN_COLUMNS (STEP / TEAM_SIZE)
#define OWN_FEATURES (HEAD / TEAM_SIZE)
#define TILE_PACK 4
#define STAGES 1

/* Both are an odd number of packs, so that neighbouring rows lie in different banks. The workspace
 * has the weights, or a row's numbers to reduce. */
#define PITCH (4 * HEAD + 16)
#define WORKSPACE_PITCH (4 * STEP + 16)
#define WORKSPACE_BYTES (ROWS * WORKSPACE_PITCH)

#define FLOATS_AT(address) ((LOCAL float *)(address))
#define PACKS_AT(address) ((LOCAL float4 *)(address))

FUNCTION int team_row(int team, int index) { return index * TEAMS + team; }
FUNCTION int own_row(int i) { return team_row(LOCAL_ID / TEAM_SIZE, i); }
FUNCTION int own_column(int j) { return j * TEAM_SIZE + LOCAL_ID % TEAM_SIZE; }
FUNCTION int own_feature(int f) { return own_column(f / 4) * 4 + f % 4; }
FUNCTION bool leads_rows() { return LOCAL_ID % TEAM_SIZE == 0; }

#if HAS_WARPS
FUNCTION bool has_work(int rows) { return team_row(WARP_ID * WARP_SIZE / TEAM_SIZE, 0) < rows; }
FUNCTION void sync_lanes() { warp_sync(); }
#else
FUNCTION bool has_work(int rows) { return true; }
FUNCTION void sync_lanes() { BARRIER(); }
#endif

FUNCTION void await_tiles() { BARRIER(); }

FUNCTION void set_pack(tile to, const float *x) {
    float4 pack = {x[0], x[1], x[2], x[3]};
    *PACKS_AT(to) = pack;
}

FUNCTION void get_pack(tile from, float *x) {
    float4 pack = *PACKS_AT(from);
    x[0] = pack.x;
    x[1] = pack.y;
    x[2] = pack.z;
    x[3] = pack.w;
}

FUNCTION void fetch_pack(tile to, memory from, bool is_inside) {
    float x[4];
    load_numbers(from, 0, 4, x);
    UNROLL for (int n = 0; n < 4; n++) x[n] = is_inside ? x[n] : 0;
    set_pack(to, x);
}

FUNCTION void store_pack(memory to, tile from) {
    float x[4];
    get_pack(from, x);
    store_numbers(to, 0, 4, x);
}

FUNCTION float get_in_tile(tile t, int row, int column) {
    return FLOATS_AT(t + row * PITCH)[column];
}
FUNCTION void set_in_tile(tile t, int row, int column, float x) {
    FLOATS_AT(t + row * PITCH)[column] = x;
}

FUNCTION void set_own_in_tile(tile t, float sums[OWN_ROWS][OWN_FEATURES]) {
    EACH_ROW UNROLL for (int f = 0; f < OWN_FEATURES; f += 4)
        set_pack(t + own_row(i) * PITCH + own_feature(f) * 4, sums[i] + f);
}

/* The headroom is a whole number. In the exponent it would cost precision. */
FUNCTION float weight_of(float distance, float to_log2, float headroom) {
    return exp2(distance * to_log2) * BITS_FLOAT((uint32_t)(127 - (int)headroom) << 23);
}

FUNCTION void reduce_rows(float values[OWN_ROWS], int op, tile workspace) {
    sync_lanes();
    EACH_ROW FLOATS_AT(workspace + own_row(i) * WORKSPACE_PITCH)[own_column(0)] = values[i];
    sync_lanes();
    EACH_ROW {
        float all[TEAM_SIZE];
        get_pack(workspace + own_row(i) * WORKSPACE_PITCH, all);
        get_pack(workspace + own_row(i) * WORKSPACE_PITCH + 16, all + 4);
        values[i] = all[0];
        UNROLL for (int n = 1; n < TEAM_SIZE; n++) values[i] =
            op == OP_ADD ? values[i] + all[n] : fmax(values[i], all[n]);
    }
}

FUNCTION void multiply_tiles(float products[OWN_ROWS][OWN_COLUMNS], tile kept, tile streamed) {
    EACH_ROW EACH_COLUMN products[i][j] = 0;
    UNROLL_BY_FOUR for (int at = 0; at < 4 * HEAD; at += 16) {
        float left[OWN_ROWS][4], right[4];
        EACH_ROW get_pack(kept + own_row(i) * PITCH + at, left[i]);
        EACH_COLUMN {
            get_pack(streamed + own_column(j) * PITCH + at, right);
            EACH_ROW UNROLL for (int n = 0; n < 4; n++) products[i][j] += left[i][n] * right[n];
        }
    }
}

FUNCTION void accumulate(float sums[OWN_ROWS][OWN_FEATURES], float weights[OWN_ROWS][OWN_COLUMNS],
                         tile streamed, tile workspace) {
    sync_lanes();
    EACH_ROW EACH_COLUMN {
        FLOATS_AT(workspace + own_row(i) * WORKSPACE_PITCH)[own_column(j)] = weights[i][j];
    }
    sync_lanes();
    NO_UNROLL for (int column = 0; column < STEP; column += 4) {
        float left[OWN_ROWS][4], right[4];
        EACH_ROW get_pack(workspace + own_row(i) * WORKSPACE_PITCH + column * 4, left[i]);
        UNROLL for (int k = 0; k < 4; k++) UNROLL for (int f = 0; f < OWN_FEATURES; f += 4) {
            get_pack(streamed + (column + k) * PITCH + own_feature(f) * 4, right);
            EACH_ROW UNROLL for (int n = 0; n < 4; n++) sums[i][f + n] += left[i][k] * right[n];
        }
    }
}
