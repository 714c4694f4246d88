/* Micro-kernels for many small matrices at once: one in each lane of a vector of f64. Each element
 * below is such a vector, aligned, and arrays are row-major. No lane affects another. */
#ifndef TENON_SIMD_ISA_MATRICES_H
#define TENON_SIMD_ISA_MATRICES_H

#include <stdbool.h>

typedef struct matrix_kernels {
    int lanes;

    /* Gaussian elimination, with partial pivoting, of the square at the left of a[n, width]. It
     * leaves the upper triangle, and in `sign` that of the swaps. */
    void (*eliminate)(void *a, int n, int width, void *sign);

    /* Solves with that triangle for the columns on its right, in place. */
    void (*substitute)(void *a, int n, int width);

    /* The lower triangle of a[n, n] becomes its factor. If there is none, the last element of the
     * diagonal is not positive. */
    void (*cholesky)(void *a, int n);

    /* Divides by a power of 2 near the largest, so that squares neither overflow nor vanish, and
     * gives that as `scale`; NaN if an element is not finite. The kernels below need this. */
    void (*normalize)(void *a, int count, void *scale);

    /* QR of the matrix whose columns are x[n, m]. Each gets its column of R down to the diagonal,
     * and basis[count, m] the first columns of Q. `tau` has room for n. */
    void (*householder)(void *x, int n, int m, void *basis, int count, void *tau);

    /* Jacobi's methods, which give false if they do not converge. The first gives the ascending
     * eigenvalues of the symmetric a[n, n]. The second rotates x[n, m] into orthogonal rows, and
     * gives their descending lengths. turns[n, width] gets the rotations' product, with the
     * eigenvectors as rows; `width` is n, or 0. */
    bool (*diagonalize)(void *a, int n, void *values, void *turns, int width);
    bool (*orthogonalize)(void *x, int n, int m, void *values, void *turns, int width);
} matrix_kernels;

#endif
