/* Finding out how a model wants its pictures: from flags, a preset, or what the model declares. */
#ifndef TENON_CLI_PREPARATION_H
#define TENON_CLI_PREPARATION_H

#include "tools/cli/picture.h"

#define PRESET_NAMES "imagenet, inception, vit, clip, caffe, unit or raw"

/* `flags`, completed from the preset (which may be NULL) or else from the model's metadata and the
 * files beside `model_path`. Fails where nothing says and no convention is strong enough; an
 * assumption is stated on `report`. */
picture_options preparation_for(tn_scope *s, const tn_graph *graph, const tn_value *input,
                                const char *model_path, const char *preset, picture_options flags,
                                FILE *report);

/* What transformers' preprocessor_config.json or timm's config.json beside the model declares.
 * Without either, `source` is NULL. Fails on a step that tenon lacks. */
picture_options preparation_from_config(tn_scope *s, const char *model_path, const tn_value *input);

#endif
