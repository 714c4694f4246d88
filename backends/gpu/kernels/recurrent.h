/* The arguments of the kernels for recurrent layers. Both the host and the kernels read this file.
 *
 * The state is in scratch, at these offsets in words:
 *
 *     vectors    [2, batch, vector]: what the hidden weight multiplies, for even and odd steps.
 * That is the hidden state or, backwards, the gradient of the sums that it fed. carried    [batch,
 * width]: what passes the weight by. That is the cell state or, backwards, the gradient of an
 * LSTM's cell or of a GRU's hidden state. initial    [batch, width]: the first state that was
 * carried so, for going backwards lengths    [batch] counters   the next ticket, then for each
 * block of the batch a ring of RECURRENT_RING counts of finished groups; each on a line of its own
 *
 *                  0        1              2              3           4         5        6       7
 *     start                 vector|initial carried        lengths scratch forwards     hiddens
 * cells|last h   sums|last c    projected   bias               weight  scratch backwards    of sums
 * sums           states         of hiddens  of cells  of sums  weight  scratch at its end   of h of
 * c                                                         weight  scratch
 */
#ifndef TENON_GPU_KERNELS_RECURRENT_H
#define TENON_GPU_KERNELS_RECURRENT_H

#define RECURRENT_UNITS (GROUP_SIZE / 32) /* of the hidden state, that a group computes */
#define RECURRENT_RING 64
#define RECURRENT_LINE 32

enum { CELL_TANH, CELL_RELU, CELL_GRU, CELL_LSTM };

typedef struct recurrent_arguments {
    gpu_divisor unit_blocks, batch_blocks;
    int32_t carried, initial, lengths, counters, words;
    int32_t steps, batch, width, gates, vector, cell, reverse;
    int32_t first_step, takes_tickets, keeps_all;
    int32_t has[6]; /* for buffers 0 to 5: whether an optional one is there */
    int32_t first_at, length_dtype;
} recurrent_arguments;

#endif
