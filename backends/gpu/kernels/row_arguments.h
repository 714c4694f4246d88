/* The arguments of softmax, the norms and their gradients. Both the host and the kernels read this
 * file. */
#ifndef TENON_GPU_KERNELS_ROW_ARGUMENTS_H
#define TENON_GPU_KERNELS_ROW_ARGUMENTS_H

/* The buffers. A norm adds OTHER to its input, and may store that SUM. A gradient has the incoming
 * one as its INPUT, and as OTHER what it is taken from. Under mixed precision a norm and its
 * gradient may give their f32 output in a NARROW dtype too. */
enum { ROW_OUTPUT, ROW_INPUT, ROW_OTHER, ROW_WEIGHT, ROW_BIAS, ROW_SUM, ROW_SCRATCH, ROW_NARROW };

/* The elements that a work-item holds at once, in packs of `width`. */
#define ROW_VALUES(width) ((width) > 1 ? 32 : 16)
#define ROW_GRADIENT_VALUES 16

/* A part's summary in the scratch, which is [rows, parts], has so many numbers. */
#define ROW_SUMMARY 3
enum { ROW_SUMMARISES = 1, ROW_WRITES = 2 };

/* Tensors are [rows / inner, length, inner], and a team takes a row. With SPLIT, a row is more than
 * it can hold, and it goes through one of the row's `parts` chunk by chunk. */
typedef struct row_arguments {
    uint64_t epsilon;
    int64_t rows, length, inner, part_length;
    int32_t parts, passes;
    int32_t logarithm, centred, has_weight, has_bias, has_other, has_output, has_sum;
    gpu_team team;
} row_arguments;

/* sum_parts: adds up the scratch, [parts, 2, length], into the weight and the bias. */
#define SUMMED_COLUMNS 8

#endif
