/* The reduction engine: folding a formula's values along any dimensions, in the input's own memory
 * order.
 *
 * An item of work is a block of outputs along one kept dimension, its lanes. It reads tiles of
 * those lanes and a stretch of one reduced dimension, the run. Whichever of the two is inside in
 * memory gives the tile's columns. Where items are few, each is split into pieces of its tiles. */
#include "backends/simd/elementwise/evaluate.h"
#include "backends/simd/reduce/slab.h"

enum {
    TOTALS_BYTES = 8192,
    TILE_BYTES = 8192,
    CHAIN = 64,        /* the most vectors that a kernel adds to one another in a row */
    DIRECT_ROWS = 8,   /* of a tile that is folded by columns where it lies */
    NARROW = 64,       /* up to so many lanes, */
    SIDE_BY_SIDE = 16, /* so many rows are folded as one */
    SHORT_RUN = 8,     /* up to this length, rows are transposed, to be folded by columns */
    MAX_SPAN = 128,
    CASCADE_LEVELS = 4,
    CASCADE_RADIX = 16,
    ENOUGH_TASKS = 32,
    PIECE_ELEMENTS = 1 << 15,
    PIECE_DEPTH = 32 /* the least for each output, so that joining pieces costs little */
};

/* In the walks, input i is operand i, and the output is the last. */
typedef struct reduction {
    const slab *slab;
    fold_kind kind;
    const program *program;
    const void *inputs[TN_EXPRESSION_INPUTS];
    const tn_operand *out;
    double divisor;
    tn_dtype dtype; /* of the totals */
    map_kernel *combine;
    uint64_t identity;

    tn_walk kept, reduced; /* without the lanes and the run */
    int64_t lanes, run, lane_strides[TN_WALK_OPERANDS], run_strides[TN_WALK_OPERANDS];
    bool by_rows;               /* each row of a tile is a lane */
    bool is_direct;             /* the values are the input's, and are folded where they lie */
    bool squares;               /* as for reduce_squares, which one micro-kernel can do directly */
    int64_t width, blocks;      /* the lanes of an item, and the items along the lanes */
    int64_t stretch, stretches; /* likewise a tile's part of the run */
    int64_t copies;             /* of each lane's total, for rows that are folded side by side */
    int64_t span;               /* adjacent lanes that make one output */
    int64_t pieces;
} reduction;

static bool finds_places(fold_kind kind) { return kind == FOLD_FIRST || kind == FOLD_LAST; }

static void fill(const reduction *r, void *totals, int64_t count) {
    simd.isa.typed->spread[size_shift(r->dtype)](totals, &r->identity, 0, 1, count);
}

static void fold_columns(const reduction *r, void *totals, const void *x, int64_t stride,
                         int64_t rows, int64_t columns) {
    if (is_real(r->dtype)) {
        if (rows > 0)
            real_kernels_for(r->dtype)->fold_columns[r->kind](totals, x, stride, rows, columns);
        return;
    }
    /* Whole vectors spare the maps their tails, and reach no further than the next row does. */
    const int64_t lanes = simd.isa.lanes * 4 >> size_shift(r->dtype);
    const int64_t whole = (columns + lanes - 1) & -lanes;
    for (int64_t i = 0; i < rows; i++) {
        r->combine(totals, totals, element_at(x, r->dtype, i * stride),
                   i + 1 < rows && whole <= stride + columns ? whole : columns, 0, 0);
    }
}

static fold_kernel *row_fold(const reduction *r) {
    return is_real(r->dtype) ? real_kernels_for(r->dtype)->fold_rows[r->kind]
                             : simd.isa.typed->fold_rows[r->dtype][r->kind];
}

static void fold_tile(const reduction *r, void *totals, const void *x, int64_t stride,
                      const tile *t) {
    if (r->by_rows) {
        row_fold(r)(totals, x, stride, t->rows, t->columns);
        return;
    }
    const int64_t whole = t->rows / r->copies, rest = t->rows - whole * r->copies;
    fold_columns(r, totals, x, stride * r->copies, whole, t->columns * r->copies);
    fold_columns(r, totals, element_at(x, r->dtype, whole * r->copies * stride), 0, rest > 0,
                 rest * t->columns);
}

static void sum_squares(const reduction *r, void *totals, const tile *t) {
    const bool has_centres = r->program->input_count > 1;
    real_kernels_for(r->dtype)->sum_squares(&(line_pass){
        .in = element_at(r->inputs[0], r->dtype, t->offsets[0]),
        .in_stride = t->row_strides[0],
        .rows = t->rows,
        .columns = t->columns,
        .centres = has_centres ? element_at(r->inputs[1], r->dtype, t->offsets[1]) : NULL,
        .totals = totals});
}

/* The place of the first or last true bool, or -1. */
static int64_t find_in_row(const uint8_t *row, int64_t count, bool last) {
    int64_t place = -1;
    if (last) {
        for (int64_t i = 0; i < count; i++) place = row[i] ? i : place;
    } else if (count <= 8) { /* without a branch that would be mispredicted */
        for (int64_t i = count - 1; i >= 0; i--) place = row[i] ? i : place;
    } else {
        const uint8_t *found = memchr(row, 1, (size_t)count);
        if (found) place = found - row;
    }
    return place;
}

/* For a tile with the whole run in its few rows, so that each column has a true bool. */
static void find_in_columns(int64_t *places, const uint8_t *hits, const tile *t, bool last) {
    _Alignas(64) uint8_t found[TOTALS_BYTES / 8 + 64], number[TOTALS_BYTES / 8 + 64];
    for (int64_t i = 0; i < t->rows; i++) {
        const uint8_t row = (uint8_t)(last ? i : t->rows - 1 - i);
        simd.isa.typed->spread[0](i ? number : found, &row, 0, 1, t->columns);
        if (i) simd.isa.typed->select[0](found, hits + row * t->columns, number, found, t->columns);
    }
    convert_elements(places, TN_I64, found, TN_U8, t->columns);
}

/* Notes the places of a tile's true bools, whose run starts at `start`. Gives how many lanes have
 * got their first. */
static int64_t find_in_tile(const reduction *r, int64_t *places, const uint8_t *hits, const tile *t,
                            int64_t start) {
    const bool last = r->kind == FOLD_LAST;
    if (!r->by_rows && t->rows == r->run && t->rows <= SHORT_RUN) {
        find_in_columns(places, hits, t, last);
        return t->columns;
    }
    int64_t found = 0;
    for (int64_t lane = 0; r->by_rows && lane < t->rows; lane++) {
        const int64_t place = find_in_row(hits + lane * t->columns, t->columns, last);
        if (place < 0 || (!last && places[lane] != INT64_MAX)) continue;
        places[lane] = start + place;
        found += !last;
    }
    const int64_t count = r->by_rows ? 0 : t->rows * t->columns;
    for (int64_t at = 0, row = 0, row_start = 0; at < count; at += 8) {
        uint64_t eight; /* the evaluator's buffers have bytes to spare */
        memcpy(&eight, hits + at, sizeof eight);
        if (count - at < 8) eight &= (UINT64_C(1) << 8 * (count - at)) - 1;
        for (; eight; eight &= eight - 1) {
            const int64_t hit = at + __builtin_ctzll(eight) / 8;
            for (; hit - row_start >= t->columns; row_start += t->columns) row++;
            int64_t *place = &places[hit - row_start];
            found += *place == INT64_MAX;
            *place = last ? start + row : min(*place, start + row);
        }
    }
    return found;
}

/* Totals, and those of earlier tiles: each level takes CASCADE_RADIX of the one before. */
typedef struct cascade {
    int64_t counts[CASCADE_LEVELS];
    _Alignas(64) char levels[CASCADE_LEVELS][TOTALS_BYTES + 64];
} cascade;

static void carry(const reduction *r, cascade *c, int64_t count) {
    for (int i = 0; i + 1 < CASCADE_LEVELS && c->counts[i] == CASCADE_RADIX; i++) {
        c->counts[i] = 0;
        if (c->counts[i + 1]++)
            r->combine(c->levels[i + 1], c->levels[i + 1], c->levels[i], count, 0, 0);
        else
            memcpy(c->levels[i + 1], c->levels[i], (size_t)count << size_shift(r->dtype));
    }
    fill(r, c->levels[0], count);
}

/* Folds an item's tiles [first, end) into the cascade's first level. */
static void fold_tiles(const reduction *r, evaluator *ev, cascade *c, const int64_t *corner,
                       int64_t lanes, int64_t first, int64_t end) {
    const int64_t count = lanes * r->copies;
    void *totals = c->levels[0];
    memset(c->counts, 0, sizeof c->counts);
    fill(r, totals, count);
    tn_cursor at;
    tn_walk_seek(&r->reduced, &at, first ? first / r->stretches : 0);
    for (int64_t start = first ? first % r->stretches * r->stretch : 0, found = 0;
         first < end && found < lanes; first++) {
        int64_t offsets[TN_WALK_OPERANDS];
        for (int i = 0; i < r->program->input_count; i++)
            offsets[i] = corner[i] + at.offset[i] + start * r->run_strides[i];
        const int64_t length = min(r->stretch, r->run - start);
        const tile t = r->by_rows ? (tile){lanes, length, offsets, r->lane_strides, r->run_strides}
                                  : (tile){length, lanes, offsets, r->run_strides, r->lane_strides};
        if (r->squares)
            sum_squares(r, totals, &t);
        else if (r->is_direct)
            fold_tile(r, totals, element_at(r->inputs[0], r->dtype, offsets[0]), t.row_strides[0],
                      &t);
        else if (finds_places(r->kind))
            found += find_in_tile(r, totals, evaluate(ev, &t, NULL), &t, start);
        else
            fold_tile(r, totals, evaluate(ev, &t, NULL), t.columns, &t);

        if (++c->counts[0] == CASCADE_RADIX && first + 1 < end) {
            if (tn_job_cancelled(r->slab->job)) return;
            if (r->kind == FOLD_SUM) carry(r, c, count);
            c->counts[0] = 0;
        }
        start += r->stretch;
        if (start < r->run) continue;
        start = 0;
        tn_walk_next(&r->reduced, &at);
    }
    for (int i = 1; i < CASCADE_LEVELS; i++) {
        if (c->counts[i]) r->combine(totals, totals, c->levels[i], count, 0, 0);
    }
    for (int64_t half = r->copies / 2; half > 0; half /= 2) {
        r->combine(totals, totals, element_at(totals, r->dtype, half * lanes), half * lanes, 0, 0);
    }
}

/* Where an item starts in each operand. Gives its lanes. */
static int64_t locate(const reduction *r, int64_t item, tn_cursor *at) {
    const int64_t outer = r->blocks == 1 ? item : item / r->blocks,
                  lane = (item - outer * r->blocks) * r->width;
    tn_walk_seek(&r->kept, at, outer);
    const int last = r->kept.operand_count - 1;
    for (int i = 0; i < last; i++) at->offset[i] += lane * r->lane_strides[i];
    at->offset[last] += (r->span > 1 ? lane / r->span : lane) * r->lane_strides[last];
    return min(r->width, r->lanes - lane);
}

/* `spare` has room for the totals, in any dtype. */
static void store(const reduction *r, void *totals, void *spare, const tn_cursor *at,
                  int64_t lanes) {
    const int last = r->kept.operand_count - 1;
    const tn_dtype dtype = r->out->dtype;
    void *out = element_at(r->out->data, dtype, at->offset[last]);
    if (r->span > 1) {
        lanes /= r->span;
        fill(r, spare, lanes);
        row_fold(r)(spare, totals, r->span, lanes, r->span);
        memcpy(totals, spare, (size_t)lanes << size_shift(r->dtype));
    }
    if (r->divisor != 1) {
        uint64_t divisor;
        tn_convert(&divisor, r->dtype, &r->divisor, TN_F64, 1);
        simd.isa.typed->spread[size_shift(r->dtype)](spare, &divisor, 0, 1, lanes);
        map_for(r->dtype, MAP_div)(totals, totals, spare, lanes, 0, 0);
    }
    const bool is_contiguous = r->lane_strides[last] == 1 || lanes == 1;
    convert_elements(is_contiguous ? out : spare, dtype, totals, r->dtype, lanes);
    if (!is_contiguous)
        copy_tile(out, 0, r->lane_strides[last], spare, 0, 1, 1, lanes, size_shift(dtype));
}

static void *partial_at(const reduction *r, int64_t piece) {
    return element_at(r->slab->partials, r->dtype, piece * r->width);
}

static void fold_pieces(const void *context, int64_t first, int64_t end) {
    const reduction *r = context;
    const int64_t tiles = r->reduced.total * r->stretches;
    evaluator ev;
    cascade c;
    if (!r->is_direct) evaluator_start(&ev, r->program, r->inputs, r->width * r->stretch);
    for (; first < end; first++) {
        tn_cursor at;
        if (r->pieces == 1) {
            const int64_t lanes = locate(r, first, &at);
            fold_tiles(r, &ev, &c, at.offset, lanes, 0, tiles);
            store(r, c.levels[0], c.levels[1], &at, lanes);
            continue;
        }
        const int64_t piece = first % r->pieces, lanes = locate(r, first / r->pieces, &at);
        fold_tiles(r, &ev, &c, at.offset, lanes, part_start(tiles, r->pieces, piece),
                   part_start(tiles, r->pieces, piece + 1));
        memcpy(partial_at(r, first), c.levels[0], (size_t)lanes << size_shift(r->dtype));
    }
}

/* In pairs, as the cascade would. */
static void join_pieces(const void *context, int64_t first, int64_t end) {
    const reduction *r = context;
    _Alignas(64) char spare[TOTALS_BYTES + 64];
    for (; first < end; first++) {
        tn_cursor at;
        const int64_t lanes = locate(r, first, &at), base = first * r->pieces;
        for (int64_t reach = 1; reach < r->pieces; reach *= 2) {
            for (int64_t i = base; i + reach < base + r->pieces; i += 2 * reach) {
                r->combine(partial_at(r, i), partial_at(r, i), partial_at(r, i + reach), lanes, 0,
                           0);
            }
        }
        store(r, partial_at(r, base), spare, &at, lanes);
    }
}

int64_t partials_bytes(int64_t total) {
    return total < 2 * PIECE_ELEMENTS
               ? 0
               : min(2 * ENOUGH_TASKS * TOTALS_BYTES, total / PIECE_DEPTH * 16 + 64);
}

static void choose_fold(reduction *r) {
    static const map_kind maps[] = {MAP_add,     MAP_mul,     MAP_maximum,
                                    MAP_minimum, MAP_minimum, MAP_maximum};
    static const double identities[] = {0, 1, -INFINITY, INFINITY, INFINITY, -INFINITY};
    r->dtype = finds_places(r->kind) ? TN_I64 : r->program->dtype;
    r->combine = map_for(r->dtype, maps[r->kind]);
    const double identity = identities[r->kind];
    if (is_real(r->dtype) || isfinite(identity)) {
        tn_convert(&r->identity, r->dtype, &identity, TN_F64, 1);
        return;
    }
    const bool is_signed = tn_dtype_in(r->dtype, TN_DTYPES_SIGNED);
    const uint64_t highest = UINT64_MAX >> (64 - (8 << size_shift(r->dtype)) + is_signed);
    tn_convert(&r->identity, r->dtype, &(uint64_t){identity > 0 ? highest : ~highest}, TN_U64, 1);
}

/* Of the dimensions that are kept or reduced, takes the innermost, or the longest, out of the
 * walk. Gives its size. */
static int64_t take_line(tn_walk *walk, int64_t *strides, bool longest) {
    int dim = walk->rank - 1;
    for (int d = 0; longest && d < walk->rank; d++) dim = walk->size[d] > walk->size[dim] ? d : dim;
    return take_dim(walk, dim, strides);
}

/* Where the innermost of several reduced dimensions is short, as within a group of channels or
 * between gaps, its elements become lanes, and are folded last. The kept dimension outside it joins
 * them if it continues them in every input. */
static bool take_span(reduction *r) {
    const int inner = r->reduced.rank - 1, outer = r->kept.rank - 1;
    const int out = r->kept.operand_count - 1;
    const int64_t span = r->reduced.size[inner];
    if (!r->by_rows || span > MAX_SPAN || r->reduced.total < 4 * SIDE_BY_SIDE * span) return false;
    r->lanes = r->span = take_dim(&r->reduced, inner, r->lane_strides);
    r->run = take_line(&r->reduced, r->run_strides, false);
    r->by_rows = false;
    bool continues = true;
    for (int i = 0; i < out; i++)
        continues &= r->kept.stride[outer][i] == span * r->lane_strides[i];
    if (!continues) return true;
    r->lanes *= r->kept.size[outer];
    r->lane_strides[out] = r->kept.stride[outer][out];
    tn_walk_remove(&r->kept, outer);
    return true;
}

static void split_walk(reduction *r, const tn_walk *all) {
    const int out = all->operand_count - 1;
    r->by_rows = false;
    tn_walk_start(&r->kept, all->operand_count);
    tn_walk_start(&r->reduced, all->operand_count);
    for (int moves = 0; moves < 2; moves++) { /* dimensions that only repeat the input go outside */
        for (int d = 0; d < all->rank; d++) {
            if ((all->stride[d][0] != 0) != moves) continue;
            r->by_rows = all->stride[d][out] == 0;
            tn_walk_append(r->by_rows ? &r->reduced : &r->kept, all->size[d], all->stride[d]);
        }
    }

    r->span = 1;
    if (take_span(r)) return;

    /* A tile of a few elements is not worth its calls, so a longer dimension is gathered. */
    const int64_t inner = r->kept.size[r->kept.rank - 1] * r->reduced.size[r->reduced.rank - 1];
    const bool is_tiny = inner < 64, has_short_lines = r->reduced.total < 64;
    r->lanes = take_line(&r->kept, r->lane_strides, is_tiny && has_short_lines);
    r->run = take_line(&r->reduced, r->run_strides, is_tiny && !has_short_lines);
    if (is_tiny) r->by_rows = r->lanes * r->run == inner ? r->by_rows : !has_short_lines;
    if (r->run <= SHORT_RUN && r->lanes >= NARROW) r->by_rows = false;
}

/* `size` in parts of at most `limit`, which are about equal, and whole vectors where they can be.
 */
static int64_t even_part(int64_t size, int64_t limit) {
    if (size <= limit) return size;
    return min(limit, round_up(divide_up(size, divide_up(size, limit)), limit < 64 ? 1 : 64));
}

static void choose_tiles(reduction *r) {
    const program *p = r->program;
    r->squares &= r->by_rows && r->run_strides[0] == 1 &&
                  (p->input_count == 1 || r->lanes == 1 || r->lane_strides[1] == 1);
    r->is_direct = r->squares || (p->step_count == 0 && p->result == 0 && !finds_places(r->kind) &&
                                  (r->by_rows ? r->run_strides : r->lane_strides)[0] == 1);
    const int64_t most_lanes = TOTALS_BYTES >> max(size_shift(r->dtype), size_shift(r->out->dtype));
    const int64_t chain = CHAIN * STREAMS * simd.isa.lanes * 4 >> size_shift(r->dtype);
    r->copies = 1;
    if (r->by_rows) {
        const int64_t capacity = r->is_direct ? chain : min(chain, tile_capacity(p, TILE_BYTES));
        r->stretch = even_part(r->run, capacity);
        r->width = even_part(r->lanes, min(most_lanes, capacity / r->stretch));
    } else {
        const bool is_narrow =
            r->lanes <= NARROW && r->run >= 4 * SIDE_BY_SIDE && !finds_places(r->kind);
        if (is_narrow && r->run_strides[0] != r->lanes) r->is_direct = false;
        const int64_t capacity = r->is_direct ? most_lanes : tile_capacity(p, TILE_BYTES);
        const bool takes_run = !r->is_direct && r->run <= SHORT_RUN &&
                               (r->lane_strides[0] != 1 || finds_places(r->kind));
        const int64_t room = takes_run ? capacity / r->run : capacity;
        r->width = even_part(r->lanes, min(most_lanes, room < 64 ? room : room & -64));
        r->width = max(r->width - r->width % r->span, r->span);
        while (is_narrow && r->width * r->copies * 2 <= min(capacity, SIDE_BY_SIDE * NARROW / 2))
            r->copies *= 2;
        const bool is_short = takes_run || r->width << p->widest_shift <= TILE_BYTES / 4;
        const int64_t rows = r->is_direct ? DIRECT_ROWS
                             : is_short   ? min(CHAIN, capacity / r->width / r->copies)
                                          : 1;
        r->stretch = min(r->run, rows * r->copies);
    }
    r->blocks = divide_up(r->lanes, r->width);
    r->stretches = divide_up(r->run, r->stretch);
}

static void choose_pieces(reduction *r) {
    const int64_t items = r->kept.total * r->blocks, depth = r->reduced.total * r->run;
    const int64_t worthwhile = min(depth * r->width / PIECE_ELEMENTS, depth / PIECE_DEPTH);
    r->pieces =
        min(min(divide_up(ENOUGH_TASKS, items), worthwhile), r->reduced.total * r->stretches);
    if (r->pieces > 2) r->pieces &= -2;
    if (r->pieces < 1 || !r->slab->sharing) r->pieces = 1;
}

/* With no elements, every output is the identity. */
static void fill_identity(const reduction *r) {
    const tn_operand identity = {.data = (void *)&r->identity, .dtype = r->dtype};
    formula f;
    formula_start(&f);
    const int value = formula_load(&f, &identity);
    if (r->divisor != 1) formula_with_number(&f, TN_ELEMENTWISE_DIV, value, r->divisor);
    formula_run(r->slab->sharing, &f, r->out);
}

static void reduce_as(const slab *s, fold_kind kind, const formula *f, double divisor,
                      const tn_operand *out, bool squares) {
    const tn_expression *e = &f->expression;
    const tn_operand *others[TN_WALK_OPERANDS];
    for (int i = 1; i < e->input_count; i++) others[i - 1] = f->inputs[i];
    others[e->input_count - 1] = out;
    tn_walk all;
    tn_walk_broadcast(&all, f->inputs[0], others, e->input_count);

    /* The extremes of bools are those of their bytes. */
    tn_dtype dtype =
        widened(e->dtypes[e->instruction_count ? TN_FIRST_RESULT + e->instruction_count - 1 : 0]);
    if (dtype == TN_BOOL && !finds_places(kind)) dtype = TN_U8;
    program p;
    program_compile(&p, e, all.total > 0 ? f->inputs : NULL, dtype);
    reduction r;
    r.slab = s;
    r.kind = kind;
    r.program = &p;
    r.out = out;
    r.divisor = divisor;
    r.squares = squares;
    choose_fold(&r);
    if (all.total == 0) {
        fill_identity(&r);
        return;
    }
    for (int i = 0; i < e->input_count; i++) r.inputs[i] = f->inputs[i]->data;
    split_walk(&r, &all);
    choose_tiles(&r);
    choose_pieces(&r);
    const int64_t items = r.kept.total * r.blocks, tasks = items * r.pieces;
    for_each_range(s->sharing, tasks, divide_up(all.total / tasks * p.cost, 8), fold_pieces, &r);
    if (r.pieces > 1) for_each_range(s->sharing, items, r.pieces * r.width, join_pieces, &r);
}

void reduce(const slab *s, fold_kind kind, const formula *f, double divisor,
            const tn_operand *out) {
    reduce_as(s, kind, f, divisor, out, false);
}

void reduce_operand(const slab *s, fold_kind kind, const tn_operand *x, double divisor,
                    const tn_operand *out) {
    formula f;
    formula_start(&f);
    formula_load(&f, x);
    reduce(s, kind, &f, divisor, out);
}

void reduce_squares(const slab *s, const tn_operand *centre, double divisor,
                    const tn_operand *out) {
    formula f;
    formula_start(&f);
    const int distance =
        formula_with(&f, TN_ELEMENTWISE_SUB, formula_load(&f, &s->operands[0]), centre);
    formula_unary(&f, TN_ELEMENTWISE_SQUARE, distance);
    const tn_dtype dtype = s->operands[0].dtype;
    reduce_as(s, FOLD_SUM, &f, divisor, out,
              is_real(dtype) && (!tn_operand_present(centre) || centre->dtype == dtype));
}
