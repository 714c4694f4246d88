/* Writing what is particular to a compiled elementwise kernel; see kernels/map_packs.cl. */
#include "backends/gpu/map.h"
#include "backends/gpu/source.h"

#define NAME_OF(name, ...) #name,
static const char *const step_names[MAP_OP_COUNT] = {MAP_PLAIN_STEPS(NAME_OF)
                                                         MAP_LONG_STEPS(NAME_OF)};
#undef NAME_OF

static void write_operand(gpu_text *text, const map_form *form, int operand, int value) {
    gpu_print(text, " X(%d, %d, %d, %d, %d)", operand, value, form->listing.dtypes[value],
              form->accesses[operand], form->layouts[operand]);
}

static bool is_read(const map_listing *listing, int value) {
    for (int i = 0; i < listing->step_count; i++)
        if (memchr(listing->steps[i].operands, value, sizeof listing->steps[i].operands))
            return true;
    return false;
}

static void write_step(gpu_text *text, const map_listing *listing, int index) {
    const map_step *step = &listing->steps[index];
    const int value = MAP_FIRST_RESULT + index;
    /* A half that is only stored is rounded by that. */
    const bool is_half = step->to == TN_F16 || step->to == TN_BF16;
    const int to = is_half && !is_read(listing, value) ? TN_F32 : step->to;
    gpu_print(text, " \\\n    const map_value v%d = %s_STEP(%s, %d, %d, v%d, v%d, v%d);", value,
              tn_dtype_in((tn_dtype)step->from, TN_DTYPES_FLOAT) ? "REAL" : "WHOLE",
              step_names[step->op], step->from, to, step->operands[0], step->operands[1],
              step->operands[2]);
}

void map_write_source(gpu_text *text, const void *key) {
    const map_form *form = key;
    const map_listing *listing = &form->listing;
    const int operands = listing->output_count + listing->input_count;
    gpu_print(text, "#define WIDTH %d\n#define ITEMS %d\n#define HAS_TAIL %d\n#define OPERANDS %d",
              form->width, form->items, form->has_tail, operands);
    gpu_print(text, "\n#define CONSTANTS %d\n#define BUFFERS", listing->constant_count);
    for (int i = 0; i < operands; i++)
        gpu_print(text, i < GPU_BUFFERS - 1 ? " BUFFER(%d)," : " MORE_BUFFER(%d),",
                  i < GPU_BUFFERS - 1 ? i : i - (GPU_BUFFERS - 1));
    gpu_print(text, "\n#define OUTPUTS(X)");
    for (int i = 0; i < listing->output_count; i++)
        write_operand(text, form, i, listing->results[i]);
    gpu_print(text, "\n#define INPUTS(X)");
    for (int i = 0; i < listing->input_count; i++)
        write_operand(text, form, listing->output_count + i, i);
    gpu_print(text, "\n#define STEPS");
    for (int i = 0; i < listing->constant_count; i++)
        gpu_print(text, " \\\n    const map_value v%d = constants[%d];", MAP_FIRST_CONSTANT + i, i);
    for (int i = 0; i < listing->step_count; i++) write_step(text, listing, i);
    gpu_print(text, "\n");
}

/* The samples: a sum of bytes, a bound for odd rows, an activation and a bias, and a gated
 * activation on rows of a wider matrix. */
const void *map_sample_form(int index) {
    static const struct sample {
        tn_dtype from, to;
        tn_elementwise_kind first, second; /* second(first(x), y) */
        uint8_t access;                    /* of y */
    } samples[] = {
        {TN_U8, TN_U8, TN_ELEMENTWISE_IDENTITY, TN_ELEMENTWISE_ADD, ACCESS_DENSE},
        {TN_F32, TN_F32, TN_ELEMENTWISE_ABS, TN_ELEMENTWISE_MAXIMUM, ACCESS_SCATTERED},
        {TN_F16, TN_F16, TN_ELEMENTWISE_GELU, TN_ELEMENTWISE_ADD, ACCESS_REPEATED},
        {TN_BF16, TN_BF16, TN_ELEMENTWISE_SILU, TN_ELEMENTWISE_MUL, ACCESS_RUN},
    };
    static map_form form;
    if (index >= (int)(sizeof samples / sizeof *samples)) return NULL;
    const struct sample *own = &samples[index];
    map_code code = {0};
    const int x = map_input(&code, own->from), y = map_input(&code, own->from);
    map_output(&code, map_apply(&code, own->to, (tn_elementwise){.kind = own->second},
                                map_unary(&code, own->first, x), y, NO_VALUE));
    form = (map_form){.width = (uint8_t)gpu_pack_of(own->from),
                      .items = 2,
                      .has_tail = true,
                      .accesses = {ACCESS_DENSE, ACCESS_DENSE, own->access},
                      .layouts = {0, 0, 2},
                      .listing = code.listing};
    return &form;
}

/* The sample for many tensors: Adam's update. */
const void *map_sample_many(int index) {
    enum { TENSORS = 4, ADAM_INPUTS = 7, ADAM_OUTPUTS = 3 };
    static map_form form;
    if (index > 0) return NULL;
    map_code code = {0};
    int inputs[ADAM_INPUTS], results[ADAM_OUTPUTS];
    for (int i = 0; i < ADAM_INPUTS; i++) inputs[i] = map_input(&code, TN_F32);
    map_adam(&code, (map_adam_options){.beta1 = 0.9, .beta2 = 0.999}, inputs, results);
    for (int i = 0; i < ADAM_OUTPUTS; i++) map_output(&code, results[i]);
    form = (map_form){.width = 4, .items = 2, .has_tail = true, .listing = code.listing};
    memset(form.accesses, ACCESS_DENSE, ADAM_OUTPUTS + TENSORS);
    return &form;
}
