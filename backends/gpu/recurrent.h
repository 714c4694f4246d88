/* Recurrent layers, and the steps that training takes through them. */
#ifndef TENON_GPU_RECURRENT_H
#define TENON_GPU_RECURRENT_H

#include <tenon/backend.h>

extern const tn_kernel recurrent_kernel, recurrent_steps_kernel, recurrent_steps_backward_kernel;

#endif
