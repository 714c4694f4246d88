/* Signals: Fourier transforms of any length in n log n, windows and mel filters.
 *
 * A complex number is a last dimension of two floats, as torch.view_as_real shows it. `dim` and
 * `dims` do not count that dimension, so they are the numbers that PyTorch takes. Each call gives a
 * new tensor, whose dimensions may lie in memory in any order. */
#ifndef TENON_SIGNAL_H
#define TENON_SIGNAL_H

#include <tenon/dtype.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* Complex numbers from their parts, of which `imag` may be TN_NONE, or from their size and angle.
 * The parts broadcast. tn_select(s, z, -1, 0) gives the real part back. */
TN_API tn_tensor *tn_complex(tn_scope *s, tn_tensor *real, tn_tensor *imag);
TN_API tn_tensor *tn_polar(tn_scope *s, tn_tensor *abs, tn_tensor *angle);

/* The size, the angle and the conjugate of each, and the product of two that broadcast. These and
 * the transforms fail where complex numbers are expected and the last size is not 2. */
TN_API tn_tensor *tn_complex_abs(tn_scope *s, tn_tensor *z);
TN_API tn_tensor *tn_angle(tn_scope *s, tn_tensor *z);
TN_API tn_tensor *tn_conj(tn_scope *s, tn_tensor *z);
TN_API tn_tensor *tn_complex_mul(tn_scope *s, tn_tensor *a, tn_tensor *b);

/* The transform along `dim`, and its inverse. The signal is first cut or padded with zeros to `n`
 * elements, unless that is 0. `norm` says which divides by n: "backward" (or NULL), "forward", or
 * "ortho" for both by its root. They fail on a signal of no elements. */
TN_API tn_tensor *tn_fft(tn_scope *s, tn_tensor *x, int64_t n, int dim, const char *norm);
TN_API tn_tensor *tn_ifft(tn_scope *s, tn_tensor *x, int64_t n, int dim, const char *norm);

/* The same between `n` real numbers and the first n / 2 + 1 of their transform. For tn_irfft an `n`
 * of 0 means the even length. */
TN_API tn_tensor *tn_rfft(tn_scope *s, tn_tensor *x, int64_t n, int dim, const char *norm);
TN_API tn_tensor *tn_irfft(tn_scope *s, tn_tensor *x, int64_t n, int dim, const char *norm);

/* These along each of `dims`; the last is the one that a real transform halves. `sizes` has an `n`
 * for each, or is TN_DIMS(). Without `dims`, they take as many of the last as `sizes` has, or all.
 */
TN_API tn_tensor *tn_fftn(tn_scope *s, tn_tensor *x, tn_dims sizes, tn_dims dims, const char *norm);
TN_API tn_tensor *tn_ifftn(tn_scope *s, tn_tensor *x, tn_dims sizes, tn_dims dims,
                           const char *norm);
TN_API tn_tensor *tn_rfftn(tn_scope *s, tn_tensor *x, tn_dims sizes, tn_dims dims,
                           const char *norm);
TN_API tn_tensor *tn_irfftn(tn_scope *s, tn_tensor *x, tn_dims sizes, tn_dims dims,
                            const char *norm);

/* The frequency of each element of a transform of `n` samples that lie `d` apart. */
TN_API tn_tensor *tn_fftfreq(tn_scope *s, int64_t n, double d, tn_dtype dtype);
TN_API tn_tensor *tn_rfftfreq(tn_scope *s, int64_t n, double d, tn_dtype dtype);

/* The transforms of windowed frames of real signals [..., samples]: [..., bins, frames, 2].
 *   hop_length, win_length   0 means n_fft / 4, and the window's length or else n_fft
 *   window                   TN_NONE is all ones; a shorter one is centred in the frame
 *   center                   pads each end by n_fft / 2, as tn_pad does in `pad_mode` (NULL
 * reflects) normalized               divides by the root of n_fft onesided                 gives
 * only the first n_fft / 2 + 1 bins Fails if the signal is shorter than a frame. */
TN_API tn_tensor *tn_stft(tn_scope *s, tn_tensor *x, int64_t n_fft, int64_t hop_length,
                          int64_t win_length, tn_tensor *window, bool center, const char *pad_mode,
                          bool normalized, bool onesided);

/* Its inverse, cut or padded to `length` samples unless that is 0. Fails if the windows leave a
 * sample uncovered. */
TN_API tn_tensor *tn_istft(tn_scope *s, tn_tensor *x, int64_t n_fft, int64_t hop_length,
                           int64_t win_length, tn_tensor *window, bool center, bool normalized,
                           bool onesided, int64_t length);

/* Windows, on the scope's device, and in f32 by default. A periodic one, which is for tn_stft and
 * PyTorch's default, is a symmetric one of one more sample without its last. They fail on a
 * negative length and on a dtype that is no float. */
TN_API tn_tensor *tn_hann_window(tn_scope *s, int64_t window_length, bool periodic, tn_dtype dtype);
TN_API tn_tensor *tn_hamming_window(tn_scope *s, int64_t window_length, bool periodic,
                                    tn_dtype dtype);
TN_API tn_tensor *tn_blackman_window(tn_scope *s, int64_t window_length, bool periodic,
                                     tn_dtype dtype);
TN_API tn_tensor *tn_bartlett_window(tn_scope *s, int64_t window_length, bool periodic,
                                     tn_dtype dtype);
TN_API tn_tensor *tn_kaiser_window(tn_scope *s, int64_t window_length, bool periodic, double beta,
                                   tn_dtype dtype);

/* Triangular mel filters, as torchaudio's: f32 [n_freqs, n_mels], for bins that go evenly from 0 to
 * half the sample rate. `norm` is NULL, or "slaney" for filters of equal area. `mel_scale` is "htk"
 * (or NULL) or "slaney"; librosa and Whisper use "slaney" for both. Fails unless
 * 0 <= f_min < f_max. */
TN_API tn_tensor *tn_melscale_fbanks(tn_scope *s, int64_t n_freqs, double f_min, double f_max,
                                     int64_t n_mels, int64_t sample_rate, const char *norm,
                                     const char *mel_scale);

TN_END_DECLS
#endif

#endif
