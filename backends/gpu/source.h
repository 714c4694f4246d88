/* The programs as programs.def lists them, and writing the source of one. */
#ifndef TENON_GPU_SOURCE_H
#define TENON_GPU_SOURCE_H

#include "backends/gpu/gpu.h"

/* Text that grows. Once its scope has failed, writing to it does nothing. */
typedef struct gpu_text {
    tn_scope *scope;
    char *bytes;
    size_t length, capacity;
} gpu_text;

void gpu_print(gpu_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Writes what stands for `#include "generated"`, from a gpu_work's key. */
typedef void gpu_generator(gpu_text *text, const void *key);

/* For checks that have no device: the key of sample `index`, or NULL past the last. It lasts until
 * the next call. */
typedef const void *gpu_key_sampler(int index);

/* map_source.c */
gpu_generator map_write_source;
gpu_key_sampler map_sample_form, map_sample_many;

typedef struct gpu_program_entry {
    const char *name, *kernel;
    int variants;     /* a bit for each */
    const char *file; /* in kernels/ */
    int capability;   /* if not 0, it needs CUDA and at least this compute capability */
    /* Sets of defines for checks that have no device, each for all variants or for the one that it
     * names: "A=1 B=2, F16: A=2 B=2". */
    const char *samples;
    int more_buffer_count; /* for those checks */
    gpu_generator *generate;
    gpu_key_sampler *sample_key;
} gpu_program_entry;

extern const gpu_program_entry gpu_programs[PROGRAM_COUNT];

/* The variant in which a program does the work of `variant`. */
int gpu_variant_for(gpu_program program, int variant);

/* Whether the work-items of a group may wait for each other. */
bool gpu_has_barriers(tn_scope *s, const gpu_work *work);

/* The whole source of a work's kernel, from tn_alloc, and its label. */
char *gpu_source_of(tn_scope *s, const gpu_work *work, const gpu_traits *traits,
                    char label[GPU_LABEL_BYTES]);

#endif
