/* Language models as the transformers package saves them: config.json beside safetensors. */
#ifndef TENON_PLUGINS_HUGGINGFACE_HUGGINGFACE_H
#define TENON_PLUGINS_HUGGINGFACE_HUGGINGFACE_H

#include <jansson.h>

#include "plugins/decoder/decoder.h"

/* Sets all of `d` but its weights and their names. `d` borrows nothing from `config`. */
void huggingface_read_config(tn_scope *s, const json_t *config, decoder *d);

#endif
