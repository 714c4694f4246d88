/* What every launch has in common. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_LAUNCH_H
#define TENON_GPU_KERNELS_LAUNCH_H

/* Unless a kernel is compiled for another size. */
#ifndef GROUP_SIZE
#define GROUP_SIZE 128
#endif

/* With the offsets, these fill the 4096 bytes of parameters that CUDA promises. */
#define GPU_BUFFERS 8
#define GPU_ARGUMENT_BYTES 3968

typedef struct gpu_offsets {
    uint64_t bytes[GPU_BUFFERS];
} gpu_offsets;

#endif
