/* Reading TorchScript. Its source is never run: it is walked once, with constants folded and calls
 * inlined, and what it does to tensors is recorded. */
#ifndef TENON_PLUGINS_PYTORCH_SCRIPT_H
#define TENON_PLUGINS_PYTORCH_SCRIPT_H

#include "plugins/pytorch/checkpoint.h"
#include "plugins/pytorch/program.h"
#include "plugins/pytorch/script/syntax.h"

enum { SCRIPT_MAX_STEPS = 2000000, SCRIPT_MAX_INPUTS = 1024 };

/* What a call gave for the example's sizes, for a later recording without them. */
typedef struct script_hint {
    const syntax *call;
    const aten_promise *promises;
    int count;
    struct script_hint *next;
} script_hint;

typedef struct script_input {
    const char *name;
    tn_dtype dtype;
    tn_dims shape;   /* as it is declared */
    tn_dims example; /* as it was traced; else of unknown rank */
    bool is_guess;
} script_input;

typedef struct script {
    program program;
    archive archive;
    import_arena arena; /* lasts as long as the load */
    checkpoint data, constants, traced;
    name_table names; /* of classes and functions, with their modules */
    const syntax **definitions;
    const char *method;

    script_input *given; /* by the option "inputs" */
    int given_count;
    script_input *inputs;
    int input_count;
    script_hint *hints;
    bool takes_hints; /* else it follows those that there are */

    /* Of the recording in hand. */
    int next_input;
    script_hint **next_hint;
    aten_value *constant_values;
    const char *label;
    int steps;
    int depth;
    int oldest_changed; /* the least epoch of the lists, dicts and objects that have changed */
    int branch_depth;   /* of branches that only a run can choose between */
    tn_tensor *passes;  /* in those: whether a run raises no exception, or NULL if none can */
    const char *raised; /* the message of an exception that is on its way up, or NULL */
    const char *last_raised;
} script;

static inline bool script_ok(const script *file) {
    return aten_ok(&file->program.importer) && !file->raised;
}

/* In module.c. */

/* Opens the archive, and reads its pickles and its source. */
bool script_open(script *file, tn_scope *s, const tn_source *source);

/* A class or a function by its full name; a class's method, attribute or constant. Else NULL. */
const syntax *script_definition(const script *file, const char *name);
const syntax *script_member(script *file, const char *class_name, const char *name);

/* The module, with its weights. Given `state`, they are put there and not in the recording. */
aten_value *script_module(script *file, tn_map *state);

/* In evaluate.c. */

/* One call of a function. */
typedef struct frame {
    script *file;
    aten_importer *importer;
    aten_value **slots; /* NULL where a name has no value */
    int slot_count;
    aten_value *returned;
} frame;

void script_run(frame *f, const syntax *statement);

/* Counts work against the limit, and gives whether all is well. */
bool script_step(script *file, int count);

aten_value *script_call(script *file, const syntax *function, const aten_argument *arguments,
                        int count);

/* In branch.c. */

/* Follows both branches of an `if` that only a run can decide. */
void script_run_both(frame *f, const syntax *node, tn_tensor *condition);

/* What a variable holds after those, if no graph can choose between its two values. */
extern const aten_value script_undecided;

/* In operators.c. */

/* A call of torch.NAME or ops.SPACE.NAME, of which the program takes `wanted` results or, given 0,
 * any number. */
aten_value *script_operator(script *file, const syntax *call, const char *name,
                            aten_argument *arguments, int count, int wanted);

/* The same with one or two positional arguments, of which `b` may be NULL. */
aten_value *script_apply(script *file, const char *name, aten_value *a, aten_value *b);

/* In builtins.c: what TorchScript does with lists, dicts, strings and modes. */

/* NULL if the call is not one of those. */
aten_value *script_builtin(script *file, const char *name, const aten_argument *arguments,
                           int count);
bool script_is_builtin(const char *name);

/* Where a list has an index, or a dict or an object a key; NULL if it does not. */
aten_value **script_find(script *file, const aten_value *container, const aten_value *key);
void script_store(script *file, aten_value *container, aten_value *key, aten_value *item);

/* Fails unless the value is an int or a bool that is known. */
int64_t script_constant(script *file, const aten_value *value);

/* Refuses a program that is not straight-line. */
void script_refuse_branch(script *file);

/* In inputs.c. */

/* Reads the option "inputs". */
void script_read_inputs(script *file, const char *text);

/* The method's arguments after `self`, as the graph's inputs. Gives their count. */
int script_declare_inputs(script *file, const syntax *method, aten_argument *arguments, int room);

#endif
