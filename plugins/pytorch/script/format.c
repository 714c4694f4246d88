/* The format "torchscript": what torch.jit.save writes. */
#include "plugins/pytorch/script/script.h"

enum { MOST_GUESSES = 200 };

#define EXPORT                                                                                     \
    "for a file of Core ATen's operators, run in Python: "                                         \
    "torch.export.save(torch.export.export(model, inputs).run_decompositions(), \"model.pt2\")"

static tn_match probe(const tn_source *source) {
    return archive_lists(source, "/constants.pkl") ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

static void record(void *context) {
    script *file = context;
    aten_importer *importer = &file->program.importer;
    file->next_input = file->steps = file->depth = file->branch_depth = 0;
    file->next_hint = &file->hints;
    file->label = "";
    file->raised = NULL;
    aten_value *module = script_module(file, NULL);
    const syntax *method = module->text ? script_member(file, module->text, file->method) : NULL;
    aten_argument *arguments =
        tn_scope_alloc(importer->s, SCRIPT_MAX_INPUTS + 1, sizeof *arguments);
    if (!method || method->kind != SYNTAX_FUNCTION)
        tn_fail(importer->s, TN_ERROR_FORMAT, "the module has no method '%s'", file->method);
    if (!aten_ok(importer)) return;
    arguments[0] = (aten_argument){"", false, module};
    int count = 1 + script_declare_inputs(file, method, arguments + 1, SCRIPT_MAX_INPUTS);
    program_output(&file->program, "", script_call(file, method, arguments, count));
    if (*file->label) tn_fail_context(importer->s, "module '%s'", file->label);
}

static tn_graph *attempt(script *file) {
    tn_scope_clear_error(file->program.s);
    return program_record(&file->program, record, file);
}

/* Whether the last attempt failed in a way that other inputs might mend. */
static bool may_try_again(const script *file) {
    tn_status status = tn_scope_status(file->program.s);
    return status != TN_OK && status != TN_ERROR_MEMORY && status != TN_ERROR_CANCELLED &&
           status != TN_ERROR_FORMAT && file->next_input > 0;
}

/* Makes the first `open` sizes of each traced input unknown. Gives whether there is such an input.
 */
static bool open_sizes(script *file, int open) {
    bool any = false;
    for (int i = 0; i < file->input_count; i++) {
        script_input *input = &file->inputs[i];
        for (int dim = 0; dim < input->example.rank; dim++)
            input->shape.size[dim] = dim < open ? TN_UNKNOWN : input->example.size[dim];
        any |= input->example.rank > 0;
    }
    return any;
}

/* A trace holds for whatever sizes its operators take, so it is recorded again for any sizes, or
 * failing that for any batch. */
static tn_graph *generalise(script *file, tn_graph *for_example) {
    static const int open[] = {TN_MAX_RANK, 1};
    file->takes_hints = false;
    for (int i = 0; i < COUNT_OF(open) && open_sizes(file, open[i]); i++) {
        tn_graph *graph = attempt(file);
        if (graph || tn_scope_status(file->program.s) == TN_ERROR_MEMORY) return graph;
        tn_log_message(file->program.s, TN_LOG_INFO,
                       "the trace keeps %s of its example's sizes: %s", i ? "all" : "most",
                       tn_scope_message(file->program.s));
    }
    if (tn_scope_status(file->program.s) != TN_ERROR_CANCELLED)
        tn_scope_clear_error(file->program.s);
    return for_example;
}

/* In the order in which they are tried. TN_DTYPE_DEFAULT stands for that of the weights. */
enum { USUAL_RANK = -2 };
static const struct {
    tn_dtype dtype;
    int rank;
} guesses[] = {{0, TN_UNKNOWN}, {0, USUAL_RANK}, {0, 3},      {0, 4},
               {0, 2},          {0, 1},          {0, 5},      {TN_I64, TN_UNKNOWN},
               {TN_I64, 2},     {TN_I64, 1},     {TN_I64, 3}, {TN_BOOL, TN_UNKNOWN},
               {TN_BOOL, 2},    {TN_BOOL, 4}};

typedef struct search {
    script *file;
    tn_dtype floats;
    int usual_rank;
    int best[SCRIPT_MAX_INPUTS]; /* the guess for each input with which it got furthest */
    int furthest;
    int tries;
} search;

static void set_guesses(search *g, int changed, int guess) {
    for (int i = 0; i < g->file->input_count; i++) {
        script_input *input = &g->file->inputs[i];
        int own = changed < 0 || i == changed ? guess : g->best[i];
        if (!input->is_guess) continue;
        input->dtype = guesses[own].dtype ? guesses[own].dtype : g->floats;
        input->shape =
            unknown_shape(guesses[own].rank == USUAL_RANK ? g->usual_rank : guesses[own].rank);
    }
}

/* Tries each guess for one input or, given -1, for all at once. */
static tn_graph *try_guesses(search *g, int changed) {
    script *file = g->file;
    for (int guess = 0;
         guess < COUNT_OF(guesses) && may_try_again(file) && g->tries++ < MOST_GUESSES; guess++) {
        set_guesses(g, changed, guess);
        tn_graph *graph = attempt(file);
        g->tries += file->program.importer.call_count / 1000 + file->steps / 20000;
        if (graph) return graph;
        if (file->steps <= g->furthest) continue;
        g->furthest = file->steps;
        for (int i = 0; i < file->input_count; i++)
            if (changed < 0 || i == changed) g->best[i] = guess;
    }
    return NULL;
}

static tn_dtype dtype_of_weights(const script *file) {
    for (size_t i = 0; i < file->data.storage_count; i++) {
        tn_dtype dtype = tn_dtype_of(file->data.storages[i].elements);
        if (tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return dtype;
    }
    return TN_F32;
}

/* A batch has the rank of a convolution's weight. That of sequences has 3, and any other 2. */
static int usual_rank(const script *file) {
    int rank = 2;
    for (int i = 0; i < file->names.count; i++) {
        const char *name = file->names.names[i], *conv = strstr(name, ".Conv");
        int own = strstr(name, ".rnn.") || strstr(name, "Attention") ? 3 : 2;
        if (conv && conv[5] >= '1' && conv[5] <= '3') own = conv[5] - '0' + 2;
        if (own > rank) rank = own;
    }
    return rank;
}

/* Looks for dtypes and ranks that the program takes, by changing one input at a time while that
 * takes it further. A wrong guess cannot give a wrong result: a run checks its inputs. */
static tn_graph *guess_inputs(script *file) {
    search g = {file, dtype_of_weights(file), usual_rank(file), .furthest = -1};
    tn_graph *graph = try_guesses(&g, -1);
    for (int before = -1; !graph && file->input_count > 1 && g.furthest > before;) {
        before = g.furthest;
        for (int i = 0; !graph && i < file->input_count; i++)
            if (file->inputs[i].is_guess) graph = try_guesses(&g, i);
    }
    if (graph || !may_try_again(file)) return graph;
    set_guesses(&g, file->input_count, 0);
    attempt(file);
    tn_fail_context(
        file->program.s,
        "with guessed inputs, since neither the file nor the option inputs describes them");
    return NULL;
}

static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    script file;
    if (!script_open(&file, s, source)) return NULL;
    script_read_inputs(&file, STRING_OPTION(source, "inputs", ""));
    if (tn_scope_status(s) != TN_OK) return NULL;
    file.takes_hints = file.traced.root && !file.given_count;
    tn_graph *graph = attempt(&file);
    bool has_guesses = false;
    for (int i = 0; i < file.input_count; i++) has_guesses |= file.inputs[i].is_guess;
    if (graph && file.takes_hints) {
        graph = generalise(&file, graph);
    } else if (has_guesses && may_try_again(&file)) {
        file.takes_hints = false;
        file.hints = NULL;
        graph = guess_inputs(&file);
    }
    program_advise(s, EXPORT);
    return graph;
}

/* The state dict. */
static tn_map *load(tn_scope *s, const tn_source *source) {
    script file;
    if (!script_open(&file, s, source)) return NULL;
    tn_map *state = tn_map_new(s);
    file.program.importer = (aten_importer){.s = s, .eager = s, .arena = {.s = s}};
    script_module(&file, state);
    return program_tie(s, state);
}

const tn_format torchscript_format = {
    .size = sizeof(tn_format),
    .name = "torchscript",
    .extensions = "torchscript",
    .options = (const tn_attr[]){{.name = "inputs", .kind = TN_ATTR_STRING},
                                 {.name = "method", .kind = TN_ATTR_STRING}},
    .option_count = 2,
    .probe = probe,
    .load = load,
    .load_graph = load_graph,
};
