/* The noise of a draw: a function of (key, draw, variable, label) alone. */
#ifndef PM_NOISE_H
#define PM_NOISE_H

#include "base/model.h"
#include "base/random.h"

/* Zero-mean Gumbel noise times `scale`. Centred noise lacks the part that a variable's allowed
 * labels share: the maximiser and the mean of the maximum stay, and its variance falls. */
typedef struct {
    pm_key key;
    bool centred;
    float scale;
} pm_noise;

/* Writes count x n_labels finite values, for the variables from `first` on. */
PM_DECLARE_KERNEL(void, pm_noise_fill,
                  (const pm_noise *noise, const pm_model *model, int64_t draw, int64_t first, int64_t count,
                   float *values));

/* Writes the model's unary minus the draw's noise. */
PM_DECLARE_KERNEL(void, pm_noise_subtract,
                  (const pm_noise *noise, const pm_model *model, int64_t draw, float *scratch,
                   double *unary));

/* The floats that pm_noise_subtract needs as scratch. */
PM_INLINE int64_t pm_noise_scratch(const pm_model *model) { return PM_MAX(4096, model->n_labels); }

#endif
