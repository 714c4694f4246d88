/* What the commands that run a model share: MODEL [[NAME=]FILE...], and their flags. */
#ifndef TENON_CLI_MODEL_H
#define TENON_CLI_MODEL_H

#include "tools/cli/files.h"

extern const cli_flag model_load_flags[];  /* --tags, --signature */
extern const cli_flag model_plan_flags[];  /* --dim, --skip-pass, --pin, --fetch, --read */
extern const cli_flag model_input_flags[]; /* --columns, --preset, --resize and the like */

/* What those flags ask for. The scope owns what these point to. */
file_options model_load_options(tn_scope *s, cli_arguments *arguments);
tn_plan_options model_plan_options(tn_scope *s, cli_arguments *arguments);

/* The model that the first word names, under those flags. */
tn_graph *model_load(tn_scope *s, cli_arguments *arguments);

/* The same where the other words are its inputs. TorchScript, which states no dtypes or shapes, is
 * loaded for theirs. */
tn_graph *model_load_for_files(tn_scope *s, cli_arguments *arguments);

/* Those as the option "inputs"; NULL unless all the words are plain files of tensors. */
const char *model_input_types(tn_scope *s, const cli_arguments *arguments);

/* A plan of the graph under those flags. */
tn_plan *model_plan(tn_scope *s, tn_graph *graph, cli_arguments *arguments);

/* The graph's inputs in order, from --text and the words after the first, in a list that the scope
 * owns. An input that no word gives is an error or, with `invents`, is made up. */
tn_tensor **model_inputs(tn_scope *s, const tn_graph *graph, cli_arguments *arguments,
                         bool invents);

/* "f32 [batch, 3, 224, 224]", owned by the scope. */
const char *model_describe(tn_scope *s, const tn_value *value);

/* What runs where, one step a line. */
void model_explain(FILE *file, const tn_plan *plan);

/* Runs the plan a few more times, and says where the time goes. */
tn_status model_profile(tn_scope *s, FILE *file, tn_plan *plan, tn_tensor *const *inputs);

/* Runs it once more, and saves each kernel's time as JSON for Perfetto. */
tn_status model_trace(tn_scope *s, const char *path, tn_plan *plan, tn_tensor *const *inputs);

#endif
