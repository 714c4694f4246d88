/* Running the same elementwise steps on many sets of operands, in one launch where a kernel can
 * take a table of addresses. */
#include "backends/gpu/map.h"
#include "backends/gpu/table_rows.h"

typedef struct batch {
    const tn_job *job;
    const map_code *code; /* any of them */
    map_form form;        /* of the rows so far */
    int capacity, used;
    int64_t groups;
    map_many_arguments a;
} batch;

static void flush(batch *b) {
    const int words = table_words(b->used, b->capacity);
    const gpu_work work = {PROGRAM_MAP_MANY,
                           map_variant(b->code),
                           b->groups,
                           .may_fault = b->code->divides_integers || b->job->heeds_fault,
                           .defines = {{"TABLE_WORDS", words}},
                           .key = &b->form,
                           .key_bytes = sizeof b->form};
    gpu_run(b->job, &work, &b->a,
            offsetof(map_many_arguments, table) + (size_t)words * sizeof *b->a.table);
    b->a.rows = 0;
    b->used = 0;
    b->groups = 0;
}

/* False if the operands need a walk, or are not accessed as those of the rows before them. */
static bool add_row(batch *b, const region *whole, const map_code *code) {
    const int64_t count = whole->walk.total;
    if (count == 0 || count > GPU_MAX_ELEMENTS) return false;
    map_form form = map_form_of(b->job, whole, b->code);
    form.items = 2;
    for (int i = 0; i < whole->operand_count; i++)
        if (form.accesses[i] != ACCESS_SCALAR && form.accesses[i] != ACCESS_DENSE) return false;
    if (b->a.rows && memcmp(&form, &b->form, sizeof form) != 0) return false;

    const int64_t groups = map_groups(&form, count);
    const int constant_count = code->listing.constant_count;
    if (b->used + 1 + whole->operand_count + constant_count > b->capacity ||
        b->groups + groups > INT32_MAX)
        flush(b);
    b->form = form;
    b->a.rows++;
    b->a.table[b->used++] = table_head(b->groups, count);
    for (int i = 0; i < whole->operand_count; i++)
        b->a.table[b->used++] = table_address(whole->buffers[i]);
    map_encode_constants(code, b->a.table + b->used);
    b->used += constant_count;
    b->groups += groups;
    return true;
}

tn_status map_run_many(const tn_job *job, const map_code *codes, int count,
                       const tn_operand *const *outputs, const tn_operand *const *inputs) {
    const map_listing *listing = &codes->listing;
    batch *b = count > 1 && gpu_has_program(job->device, PROGRAM_MAP_MANY)
                   ? tn_alloc(job->scope, 1, sizeof *b)
                   : NULL;
    if (b) {
        b->job = job;
        b->code = codes;
        b->capacity = table_capacity(job, offsetof(map_many_arguments, table), TABLE_WORDS);
        b->a.heeds_fault = job->heeds_fault;
    }
    for (int i = 0; i < count && tn_scope_status(job->scope) == TN_OK; i++) {
        region whole;
        const bool is_row =
            b &&
            region_init(&whole, outputs, listing->output_count, inputs, listing->input_count) &&
            add_row(b, &whole, &codes[i]);
        if (!is_row) map_run(job, &codes[i], outputs, inputs);
        outputs += listing->output_count;
        inputs += listing->input_count;
    }
    if (b) flush(b);
    tn_free(b);
    return tn_scope_status(job->scope);
}
