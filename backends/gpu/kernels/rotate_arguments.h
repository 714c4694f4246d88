/* The arguments of rotate_halves. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_ROTATE_ARGUMENTS_H
#define TENON_GPU_KERNELS_ROTATE_ARGUMENTS_H

/* The first buffers and the walk's operands. A second output and input follow them. */
enum { ROTATE_OUTPUT, ROTATE_INPUT, ROTATE_COS, ROTATE_SIN, ROTATE_OPERANDS };

/* The walk is over the `count` packs in the first halves of the rows. */
typedef struct rotation {
    uint32_t count, groups;
    int32_t second_half[ROTATE_OPERANDS]; /* how far on that lies */
    gpu_walk walk;
} rotation;

typedef struct rotate_arguments {
    rotation of[2];
} rotate_arguments;

#endif
