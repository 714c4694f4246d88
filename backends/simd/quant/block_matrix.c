/* Packing the weights of quantized_linear, and unpacking them. */
#include "backends/simd/quant/block_matrix.h"

#include "backends/simd/move/remap.h"

static const int8_t iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t fp4_levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* GGUF's formats. The small fields of a block lie before its words, unless `ends_small`. */
static const struct gguf_format {
    char name[7];
    bool ends_small;
    block_form form;
} gguf_formats[] = {
    {"q4_0", false, {1, 4, 2, .zero = 8, .codes = CODES_NIBBLES}},
    {"q4_1", false, {1, 4, 4, .codes = CODES_NIBBLES, .has_offset = true}},
    {"q5_0", false, {1, 5, 2, .zero = 16, .codes = CODES_FIVE_BITS}},
    {"q5_1", false, {1, 5, 4, .codes = CODES_FIVE_BITS, .has_offset = true}},
    {"q8_0", false, {1, 8, 2, .codes = CODES_BYTES}},
    {"iq4_nl", false, {1, 4, 2, .codes = CODES_TABLE, .table = iq4_levels}},
    {"mxfp4",
     false,
     {1, 4, 1, .codes = CODES_TABLE, .scales = SCALES_EXPONENT, .table = fp4_levels}},
    {"q2_k",
     true,
     {8, 20, 4, .codes = CODES_PLANE, .scales = SCALES_Q2_K, .has_halves = true, .has_offset = true,
      .low = {4, 2}}},
    {"q3_k",
     true,
     {8, 27, 2, .scale_word = 24, .zero = 4, .codes = CODES_TWO_PLANES, .scales = SCALES_Q3_K,
      .has_halves = true, .low = {8, 2}, .high = {0, 1}}},
    {"q4_k",
     false,
     {8, 35, 4, .codes = CODES_PLANE, .scales = SCALES_Q4_K, .has_offset = true, .low = {3, 4}}},
    {"q5_k",
     false,
     {8, 43, 4, .codes = CODES_TWO_PLANES, .scales = SCALES_Q4_K, .has_offset = true,
      .low = {11, 4}, .high = {3, 1}}},
    {"q6_k",
     true,
     {8, 52, 2, .scale_word = 48, .zero = 32, .codes = CODES_TWO_PLANES, .scales = SCALES_Q6_K,
      .has_halves = true, .paired = true, .low = {0, 4}, .high = {32, 2}}},
};

enum { MAX_BLOCK_SIZE = 1 << 20, CHUNK_BYTES = 16 << 10, PIECE_BYTES = 4 << 20 };

static int64_t block_bytes(const block_matrix *m) {
    return 4 * m->form.words + m->form.small_bytes;
}

static bool is_signed(tn_dtype dtype) { return dtype == TN_I8 || dtype == TN_I4 || dtype == TN_I2; }

/* Bytes are packed as signed, and narrower codes as unsigned. Flipping the top bit converts them,
 * and adds this. */
static int code_shift(tn_dtype dtype) {
    if (is_byte(dtype)) return dtype == TN_U8 ? -128 : 0;
    return is_signed(dtype) ? 1 << (tn_dtype_bits(dtype) - 1) : 0;
}

static float number_at(const tn_operand *numbers, int64_t index) {
    const uint8_t *bytes = numbers->data;
    if (numbers->dtype == TN_F32) return read_float(bytes + 4 * index);
    const int bits = tn_dtype_bits(numbers->dtype);
    const uint8_t *from = bytes + index * bits / 8, part = (uint8_t)(*from >> index * bits % 8);
    if (numbers->dtype == TN_U4) return (float)(part & 15);
    if (numbers->dtype == TN_F16) return tn_f16_to_float((uint16_t)(from[0] | from[1] << 8));
    float value;
    tn_convert(&value, TN_F32, bits < 8 ? &part : from, numbers->dtype, 1);
    return value;
}

static bool describe_gguf(block_matrix *m, const char *format) {
    for (size_t i = 0; i < sizeof gguf_formats / sizeof *gguf_formats; i++) {
        const struct gguf_format *f = &gguf_formats[i];
        if (strcmp(format, f->name) != 0) continue;
        m->form = f->form;
        m->words_at = f->ends_small ? 0 : f->form.small_bytes;
        m->small_at = f->ends_small ? 4 * f->form.words : 0;
        m->columns = m->row_bytes / block_bytes(m) * f->form.tiles * TILE;
        return true;
    }
    return false;
}

/* A block is its codes, its scales, and then its zero points unless all are one known integer. */
static bool describe_affine(block_matrix *m, const tn_operand *zero_points) {
    const int64_t size = m->block_size >= m->columns ? round_up(m->columns, TILE) : m->block_size;
    if ((size != TILE / 2 && size % TILE) || size > MAX_BLOCK_SIZE) return false;
    block_form *form = &m->form;
    form->tiles = (int32_t)divide_up(size, TILE);
    form->codes = is_byte(m->dtype) ? CODES_BYTES : CODES_NIBBLES;
    form->scales = SCALES_F32;
    form->has_halves = size < TILE;
    const bool is_shared = zero_points->flags & TN_OPERAND_CONSTANT &&
                           zero_points->shape.rank == 0 &&
                           (is_byte(zero_points->dtype) || zero_points->dtype == m->dtype);
    form->has_offset = tn_operand_present(zero_points) && !is_shared;
    if (!form->has_offset)
        form->zero =
            (int16_t)(code_shift(m->dtype) + (is_shared ? (int)number_at(zero_points, 0) : 0));
    form->scale_word = form->tiles * (is_byte(m->dtype) ? 8 : 4);
    form->words = form->scale_word + (1 + form->has_halves) * (1 + form->has_offset);
    return true;
}

static bool describe_floats(block_matrix *m) {
    m->is_float = true;
    m->floats = m->dtype == TN_F32 ? FLOATS_F32 : m->dtype == TN_F16 ? FLOATS_F16 : FLOATS_BF16;
    m->width = m->strip = simd.isa.blocks.float_strip;
    m->form.tiles = 1;
    if (m->dtype == TN_F16)
        m->form.small_bytes = 2 * TILE;
    else
        m->form.words = TILE * tn_dtype_bits(m->dtype) / 32;
    return m->dtype != TN_F64;
}

bool matrix_describe(block_matrix *m, const char *format, int64_t block_size,
                     const tn_operand *const *operands) {
    const tn_operand *codes = operands[MATRIX_CODES];
    m->rows = codes->shape.size[0];
    m->columns = codes->shape.size[1];
    m->dtype = codes->dtype;
    const int64_t row_bits = mul_sat(m->columns, tn_dtype_bits(m->dtype));
    if (m->rows <= 0 || m->columns <= 0 || row_bits % 8) return false;
    m->row_bytes = row_bits / 8;
    m->block_size = block_size;
    m->form = (block_form){0};
    m->width = simd.isa.blocks.lanes;
    m->strip = 2 * m->width;
    if (!(*format      ? describe_gguf(m, format)
          : block_size ? describe_affine(m, operands[MATRIX_ZERO_POINTS])
                       : describe_floats(m)))
        return false;
    m->blocks = divide_up(m->columns, (int64_t)m->form.tiles * TILE);
    m->panel_bytes = mul_sat(mul_sat(m->blocks, block_bytes(m)), m->width);
    return true;
}

bool accepts_matrix(const tn_job *job) {
    block_matrix m = {0};
    return matrix_describe(&m, tn_job_string(job, "format"), tn_job_int(job, "block_size"),
                           job->inputs + 1) &&
           matrix_takes_rounding(&m, tn_job_int(job, "round_to"));
}

block_matrix *matrix_new(tn_scope *s) {
    block_matrix *m = tn_alloc(s, 1, sizeof *m);
    if (m) m->owners = 1;
    return m;
}

void matrix_release(void *matrix) {
    block_matrix *m = matrix;
    if (!m || --m->owners > 0) return;
    for (int64_t i = 0; i < m->piece_count; i++) layer_release(m->pieces[i].memory);
    tn_free(m->pieces);
    tn_free(m);
}

/* Takes bit 4 j + b to 8 b + j, or back, by exchanging bits of the index in turn. */
static void reorder_fifth_bits(char *word, bool packs) {
    static const struct {
        uint32_t mask, distance;
    } swaps[] = {{0x0a0a0a0a, 3}, {0x0000f0f0, 12}, {0x0000cccc, 14}, {0x00cc00cc, 6}};
    uint32_t bits;
    memcpy(&bits, word, sizeof bits);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        const int step = packs ? i : 3 - i;
        const uint32_t differing = (bits ^ bits >> swaps[step].distance) & swaps[step].mask;
        bits ^= differing | differing << swaps[step].distance;
    }
    memcpy(word, &bits, sizeof bits);
}

/* `count` fields of `size` bytes, side by side in `plain` and `width` fields apart in `packed`. */
static inline __attribute__((always_inline)) void
move_fields(bool packs, char *plain, char *packed, int64_t count, size_t size, int64_t width) {
#pragma GCC unroll 4
    for (; count > 0; count--, plain += size, packed += (int64_t)size * width)
        memcpy(packs ? packed : plain, packs ? plain : packed, size);
}

/* Blocks [first, end) of a row of GGUF's blocks or of floats, to or from a lane of a panel. */
static inline __attribute__((always_inline)) void move_blocks(bool packs, const block_matrix *given,
                                                              char *row, char *panel, int64_t lane,
                                                              int64_t first, int64_t end) {
    const int64_t bytes = block_bytes(given), width = given->width, row_bytes = given->row_bytes;
    const int64_t words_at = given->words_at, small_at = given->small_at;
    const block_form form = given->form;
    char partial[4 * TILE];
    for (int64_t b = first; b < end; b++) {
        char *plain = row + b * bytes, *words = panel + b * bytes * width + 4 * lane;
        char *small = panel + (b * bytes + 4 * (int64_t)form.words) * width;
        const size_t left = (size_t)(row_bytes - b * bytes);
        if (left < (size_t)bytes) {
            memset(partial, 0, sizeof partial);
            if (packs) memcpy(partial, plain, left);
            plain = partial;
        }
        move_fields(packs, plain + words_at, words, form.words, 4, width);
        move_fields(packs, plain + small_at, small + 2 * lane, form.small_bytes / 2, 2, width);
        move_fields(packs, plain + small_at, small + lane, form.small_bytes % 2, 1, width);
        if (form.codes == CODES_FIVE_BITS)
            reorder_fifth_bits(packs ? words : plain + words_at, packs);
        if (!packs && plain == partial) memcpy(row + b * bytes, partial, left);
    }
}

/* Between a tile's codes as an operand has them, neighbours sharing a byte, and as they are packed.
 * Codes of two bits are packed as nibbles. */
static inline __attribute__((always_inline)) void
convert_tile(bool packs, int bits, uint8_t flip, uint8_t plain[TILE], uint8_t packed[TILE]) {
    uint8_t codes[TILE];
    if (bits == 8) {
        for (int i = 0; i < TILE; i++)
            (packs ? packed : plain)[i] = (packs ? plain : packed)[i] ^ flip;
    } else if (packs) {
        if (bits == 4)
            for (int i = 0; i < TILE / 2; i++)
                codes[2 * i] = plain[i] & 15, codes[2 * i + 1] = plain[i] >> 4;
        else
            for (int i = 0; i < TILE; i++) codes[i] = plain[i / 4] >> i % 4 * 2 & 3;
        for (int i = 0; i < TILE / 2; i++)
            packed[i] = (uint8_t)((codes[i] | codes[i + TILE / 2] << 4) ^ flip * 17);
    } else {
        memset(plain, 0, TILE);
        for (int i = 0; i < TILE; i++)
            plain[i * bits / 8] |=
                (uint8_t)(((packed[i % 16] >> i / 16 * 4 & 15) ^ flip) << i * bits % 8);
    }
}

/* The codes of a whole row that has its scales apart. Those past its end are arbitrary. */
static inline __attribute__((always_inline)) void move_codes(bool packs, const block_matrix *m,
                                                             char *row, char *panel, int64_t lane) {
    const int bits = tn_dtype_bits(m->dtype), words = bits == 8 ? 8 : 4;
    const uint8_t flip = (uint8_t)code_shift(m->dtype);
    const int64_t width = m->width, tile_bytes = TILE * bits / 8;
    int64_t left = m->row_bytes;
    for (int64_t b = 0; b < m->blocks; b++) {
        char *to = panel + b * block_bytes(m) * width + 4 * lane;
        for (int t = 0; t < m->form.tiles; t++, to += 4 * width * words, left -= tile_bytes) {
            uint8_t plain[TILE] = {0}, packed[TILE] = {0};
            char *own = left > 0 ? row + (m->row_bytes - left) : row;
            const size_t count = (size_t)max(0, min(left, tile_bytes));
            if (packs && left >= TILE)
                memcpy(plain, own, TILE);
            else if (packs)
                memcpy(plain, own, count);
            else
                move_fields(false, (char *)packed, to, words, 4, width);
            convert_tile(packs, bits, flip, plain, packed);
            if (packs)
                move_fields(true, (char *)packed, to, words, 4, width);
            else
                memcpy(own, plain, count);
        }
    }
}

/* The packed scale of a row's block `i`, as the operand counts them. */
static float *scale_at(const block_matrix *m, char *panel, int64_t lane, int64_t i) {
    const int halves = m->form.has_halves;
    return (float *)(void *)panel +
           ((i >> halves) * m->form.words + m->form.scale_word + (i & halves)) * m->width + lane;
}

static void pack_scales(const block_matrix *m, const tn_operand *const *operands, int64_t row,
                        char *panel, int64_t lane) {
    const tn_operand *scales = operands[MATRIX_SCALES], *zero_points = operands[MATRIX_ZERO_POINTS];
    const int64_t count = scales->shape.size[1], groups = 1 + m->form.has_halves;
    const float shift = (float)code_shift(m->dtype);
    for (int64_t i = 0; i < m->blocks * groups; i++) {

        const int64_t index = row * count + min(i, count - 1);
        float *to = scale_at(m, panel, lane, i);
        *to = number_at(scales, index);
        if (m->form.has_offset)
            to[groups * m->width] =
                shift + number_at(zero_points, zero_points->shape.rank ? index : 0);
    }
}

void matrix_pack_panel(const block_matrix *m, const tn_operand *const *operands, int64_t first,
                       int64_t count, char *panel) {
    if (count < m->width) memset(panel, 0, (size_t)m->panel_bytes);
    if (count <= 0) return;
    char *rows = (char *)operands[MATRIX_CODES]->data + first * m->row_bytes;
    for (int64_t lane = 0; m->block_size && lane < count; lane++) {
        move_codes(true, m, rows + lane * m->row_bytes, panel, lane);
        pack_scales(m, operands, first + lane, panel, lane);
    }
    /* Whole blocks of floats are a plain transpose, of f16 or of words. */
    const int unit = m->form.words ? 4 : 2;
    const int64_t whole =
        m->is_float && m->row_bytes % unit == 0 ? m->row_bytes / block_bytes(m) : 0;
    if (whole)
        transpose_matrix(panel, m->width, rows, m->row_bytes / unit, count,
                         whole * block_bytes(m) / unit, unit);
    /* A part of the panel stays in the first cache while every row adds to it. */
    const int64_t chunk = divide_up(CHUNK_BYTES, block_bytes(m) * m->width);
    for (int64_t b = whole; !m->block_size && b < m->blocks; b += chunk)
        for (int64_t lane = 0; lane < count; lane++)
            move_blocks(true, m, rows + lane * m->row_bytes, panel, lane, b,
                        min(b + chunk, m->blocks));
}

void matrix_pack_strip(const block_matrix *m, const tn_operand *const *operands, int64_t index,
                       char *strip) {
    for (int64_t row = index * m->strip; row < (index + 1) * m->strip; row += m->width) {
        matrix_pack_panel(m, operands, row, min(m->width, m->rows - row), strip);
        strip += m->panel_bytes;
    }
}

void matrix_unpack_row(const block_matrix *m, int64_t row, void *out) {
    char *panel = matrix_panel_of(m, row);
    if (m->block_size)
        move_codes(false, m, out, panel, row % m->width);
    else
        move_blocks(false, m, out, panel, row % m->width, 0, m->blocks);
}

static int64_t strips_of_piece(const block_matrix *m, int64_t piece) {
    return min(m->piece_strips, matrix_strips(m) - piece * m->piece_strips);
}

static int64_t first_row_of_piece(const block_matrix *m, int64_t piece) {
    return min(m->rows, piece * m->piece_strips * m->strip);
}

static void unpack_piece(void *context, void *data) {
    const struct matrix_piece *piece = context;
    const block_matrix *m = piece->matrix;
    const int64_t first = first_row_of_piece(m, piece - m->pieces);
    for (int64_t row = first; row < first_row_of_piece(m, piece - m->pieces + 1); row++)
        matrix_unpack_row(m, row, (char *)data + (row - first) * m->row_bytes);
}

static void unpack_scales(void *context, void *data) {
    const struct matrix_piece *piece = context;
    const block_matrix *m = piece->matrix;
    const int64_t count = divide_up(m->columns, m->block_size),
                  end = first_row_of_piece(m, piece - m->pieces + 1);
    char *to = data;
    for (int64_t row = first_row_of_piece(m, piece - m->pieces); row < end; row++)
        for (int64_t i = 0; i < count; i++, to += sizeof(float))
            memcpy(to, scale_at(m, matrix_panel_of(m, row), row % m->width, i), sizeof(float));
}

static void release_piece(void *piece) { matrix_release(((struct matrix_piece *)piece)->matrix); }

bool matrix_reserve(tn_scope *s, block_matrix *m, weight_store *store) {
    m->piece_strips = divide_up(PIECE_BYTES, matrix_strip_bytes(m));
    const int64_t count = divide_up(matrix_strips(m), m->piece_strips);
    if (!(m->pieces = tn_alloc(s, (size_t)count, sizeof *m->pieces))) return false;
    for (; m->piece_count < count; m->piece_count++) {
        layer *memory = tn_alloc(s, 1, sizeof *memory);
        if (!memory) return false;
        m->pieces[m->piece_count] = (struct matrix_piece){m, memory};
        const int64_t bytes = mul_sat(strips_of_piece(m, m->piece_count), matrix_strip_bytes(m));
        if (store) store_expect(store, memory, round_up(bytes, 64));
    }
    return true;
}

typedef struct packing_work {
    const block_matrix *matrix;
    const tn_operand *const *operands;
    int64_t first_strip;
} packing_work;

static void pack_strips(const void *context, int64_t first, int64_t end) {
    const packing_work *work = context;
    for (int64_t i = work->first_strip + first; i < work->first_strip + end; i++)
        matrix_pack_strip(work->matrix, work->operands, i, matrix_strip(work->matrix, i));
}

/* Lets a piece's rows of an operand go. */
static void consume(tn_job *job, int input, block_matrix *m, int64_t piece, int64_t row_bytes,
                    void (*unpack)(void *, void *)) {
    const int64_t first = first_row_of_piece(m, piece),
                  rows = first_row_of_piece(m, piece + 1) - first;
    m->owners++;
    tn_job_consume_packed(job, input,
                          &(tn_packing){sizeof(tn_packing), &m->pieces[piece], unpack,
                                        release_piece, (size_t)(first * row_bytes),
                                        (size_t)(rows * row_bytes)});
}

tn_status matrix_pack(tn_job *job, block_matrix *m, int first) {
    for (int64_t i = 0; i < m->piece_count; i++) {
        const int64_t strips = strips_of_piece(m, i), words = matrix_strip_bytes(m) / 4;
        if (layer_allocate(job, m->pieces[i].memory, mul_sat(strips, words))) break;
        for_each_range(job, strips, words, pack_strips,
                       &(packing_work){m, job->inputs + first, i * m->piece_strips});
        if (tn_job_cancelled(job)) break;
        layer_share(job, m->pieces[i].memory);
        consume(job, first + MATRIX_CODES, m, i, m->row_bytes, unpack_piece);
        const tn_operand *scales = job->inputs[first + MATRIX_SCALES];
        if (m->block_size && scales->dtype == TN_F32)
            consume(job, first + MATRIX_SCALES, m, i, 4 * scales->shape.size[1], unpack_scales);
    }
    return tn_scope_status(job->scope);
}
