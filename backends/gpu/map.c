/* Launching elementwise code: choosing between the kernel for a few elements and a compiled one,
 * and how wide the compiled one's accesses are. */
#include "backends/gpu/map.h"

/* The fewest elements that are worth a compiled kernel. An eager call's are those that take the
 * device longer than the call takes the host. In a replay there is no host to wait for. */
static const int64_t fewest_to_compile[] = {
    [USE_ORDINARY] = 1 << 13, [USE_EAGER_CALL] = 1 << 18, [USE_REPLAYED_CHAIN] = 1 << 10};

/* Groups for each compute unit, from which work-items take several packs to keep memory busy. */
enum { GROUPS_TO_FILL = 32 };

/* The bytes of arguments that end in a walk, for a kernel compiled with so high a WALK_RANK. */
static size_t bytes_with_walk(size_t walk_offset, int rank) {
    const size_t bytes =
        walk_offset + sizeof(gpu_walk) - (WALK_RANK - (size_t)rank) * sizeof((gpu_walk){0}.dims[0]);
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static bool is_small(const region *piece, const map_code *code) {
    const map_listing *listing = &code->listing;
    return piece->walk.total < fewest_to_compile[code->use] && piece->walk.rank <= SMALL_RANK &&
           piece->operand_count <= SMALL_OPERANDS && listing->step_count <= SMALL_STEPS &&
           listing->constant_count <= SMALL_CONSTANTS;
}

static tn_status launch_small(const tn_job *job, const region *piece, const map_code *code) {
    const map_listing *listing = &code->listing;
    map_small_arguments a = {.count = (uint32_t)piece->walk.total,
                             .heeds_fault = job->heeds_fault,
                             .output_count = listing->output_count,
                             .input_count = listing->input_count,
                             .step_count = listing->step_count};
    memcpy(a.results, listing->results, sizeof a.results);
    memcpy(a.steps, listing->steps, sizeof a.steps);
    map_encode_constants(code, a.constants);
    walk_add_all(&a.walk, &piece->walk);
    gpu_work work = {PROGRAM_MAP_SMALL, map_variant(code), divide_up(a.count, GROUP_SIZE),
                     .may_fault = code->divides_integers || job->heeds_fault,
                     .defines = {{"LONG_STEPS", code->has_long_steps}, {"WALK_RANK", SMALL_RANK}}};
    for (int i = 0; i < piece->operand_count; i++) {
        a.dtypes[i] = (uint8_t)piece->dtypes[i];
        work.buffers[i] = piece->buffers[i];
    }
    return gpu_run(job, &work, &a,
                   bytes_with_walk(offsetof(map_small_arguments, walk), SMALL_RANK));
}

/* How many different elements of an operand the walk meets. */
static int64_t elements_of(const region *piece, int operand) {
    int64_t count = 1;
    for (int d = 0; d < piece->walk.rank; d++)
        if (piece->walk.stride[d][piece->layouts[operand]]) count *= piece->walk.size[d];
    return count;
}

static int access_of(const region *piece, int operand, int width) {
    const tn_walk *walk = &piece->walk;
    const int layout = piece->layouts[operand], last = walk->rank - 1;
    if (walk->total > 1 && elements_of(piece, operand) == 1) return ACCESS_SCALAR;
    const int64_t bytes = width * (int64_t)bytes_of(piece->dtypes[operand]);
    const bool is_aligned =
        gpu_is_aligned(piece->buffers[operand], (size_t)min(bytes, GPU_PACK_BYTES));
    bool is_dense = true, rows_are_aligned = true;
    for (int64_t d = last, inner = 1; d >= 0; inner *= walk->size[d--]) {
        is_dense &= walk->size[d] == 1 || walk->stride[d][layout] == inner;
        rows_are_aligned &= d == last || walk->stride[d][layout] % width == 0;
    }
    if (is_dense && is_aligned) return ACCESS_DENSE;
    if (last > 0 && walk->size[last] % width) return ACCESS_SCATTERED;
    if (width == 1 || (walk->stride[last][layout] == 1 && is_aligned && rows_are_aligned))
        return ACCESS_RUN;
    return walk->stride[last][layout] ? ACCESS_STRIDED : ACCESS_REPEATED;
}

static bool stores_whole_packs(const region *piece, int output_count, int width) {
    for (int i = 0; i < output_count; i++) {
        const int access = access_of(piece, i, width);
        if (access != ACCESS_DENSE && access != ACCESS_RUN) return false;
    }
    return true;
}

/* A pack fills 16 bytes of the widest operand that is as large as the outputs, if they allow. */
map_form map_form_of(const tn_job *job, const region *piece, const map_code *code) {
    int widest = GPU_PACK_BYTES;
    for (int i = 0; i < piece->operand_count; i++)
        if (elements_of(piece, i) == piece->walk.total)
            widest = (int)min(widest, gpu_pack_of(piece->dtypes[i]));
    int width = widest;
    while (width > 1 && !stores_whole_packs(piece, code->listing.output_count, width)) width /= 2;

    const int64_t groups = piece->walk.total / width / GROUP_SIZE;
    const bool fills =
        groups >= (int64_t)GROUPS_TO_FILL * gpu_traits_of(job->device)->compute_units;
    map_form form = {.width = (uint8_t)width, .items = 1, .rank = 1, .listing = code->listing};
    if (fills && width * (1 + code->has_long_steps) < 16) form.items = width < widest / 2 ? 4 : 2;
    form.has_tail =
        width > 1 && (piece->walk.rank == 1 || piece->walk.size[piece->walk.rank - 1] % width);
    for (int i = 0; i < piece->operand_count; i++) {
        form.accesses[i] = (uint8_t)access_of(piece, i, width);
        if (form.accesses[i] == ACCESS_SCALAR || form.accesses[i] == ACCESS_DENSE) continue;
        form.layouts[i] = piece->layouts[i];
        form.rank = (uint8_t)piece->walk.rank;
    }
    return form;
}

/* For a few elements with too many steps or operands for map_small: a form that suits any strides.
 */
static map_form plain_form(const region *piece, const map_code *code) {
    map_form form = {.width = 1,
                     .items = 1,
                     .rank = (uint8_t)max(piece->walk.rank, SMALL_RANK),
                     .listing = code->listing};
    memset(form.accesses, ACCESS_RUN, sizeof form.accesses);
    memcpy(form.layouts, piece->layouts, (size_t)piece->operand_count);
    return form;
}

int64_t map_groups(const map_form *form, int64_t count) {
    return divide_up(count / form->width, (int64_t)GROUP_SIZE * form->items) +
           (count % form->width != 0);
}

static tn_status launch_compiled(const tn_job *job, const region *piece, const map_code *code) {
    enum { OWN_BUFFERS = GPU_BUFFERS - 1 }; /* the last is the fault's */
    const bool is_few = piece->walk.total < fewest_to_compile[USE_REPLAYED_CHAIN];
    const map_form form = is_few ? plain_form(piece, code) : map_form_of(job, piece, code);
    map_arguments a = {.count = (uint32_t)piece->walk.total, .heeds_fault = job->heeds_fault};
    map_encode_constants(code, a.constants);
    walk_add_all(&a.walk, &piece->walk);
    gpu_work work = {PROGRAM_MAP,
                     map_variant(code),
                     map_groups(&form, a.count),
                     .may_fault = code->divides_integers || job->heeds_fault,
                     .defines = {{"WALK_RANK", form.rank}},
                     .key = &form,
                     .key_bytes = sizeof form};
    for (int i = 0; i < piece->operand_count && i < OWN_BUFFERS; i++)
        work.buffers[i] = piece->buffers[i];
    if (piece->operand_count > OWN_BUFFERS) {
        work.more_buffers = piece->buffers + OWN_BUFFERS;
        work.more_buffer_count = piece->operand_count - OWN_BUFFERS;
    }
    return gpu_run(job, &work, &a, bytes_with_walk(offsetof(map_arguments, walk), form.rank));
}

tn_status map_launch_piece(const tn_job *job, const region *piece, const map_code *code) {
    if (piece->walk.total == 0) return tn_scope_status(job->scope);
    return (is_small(piece, code) ? launch_small : launch_compiled)(job, piece, code);
}

tn_status map_run(const tn_job *job, const map_code *code, const tn_operand *const *outputs,
                  const tn_operand *const *inputs) {
    region whole;
    if (code->failed || !region_init(&whole, outputs, code->listing.output_count, inputs,
                                     code->listing.input_count))
        return tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                       "%s has no elementwise kernel for these functions and strides",
                       gpu_driver.name);
    return launch_in_pieces(job, &whole, map_launch_piece, code);
}
