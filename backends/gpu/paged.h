/* Rotary embeddings, and a key-value cache in pages. */
#ifndef TENON_GPU_PAGED_H
#define TENON_GPU_PAGED_H

#include <tenon/match.h>

#include "backends/gpu/gpu.h"
#include "backends/gpu/kernels/paged_arguments.h"
#include "backends/gpu/operators.h"

/* For table.c. */
job_callback reshape_rotary, run_rotary;
job_callback reshape_write_pages, run_write_pages;
job_callback reshape_paged_attention, run_paged_attention;
bool accepts_pages(const tn_job *job);

/* Claims a paged_attention with the rotary embeddings and the writes that lead to it. */
void claim_paged_attention(const tn_matcher *m, int index);

#endif
