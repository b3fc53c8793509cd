// A mean and a variance from one pass, or from two where one would cancel.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/dtype.h"

namespace tunery::TUNERY_ISA {

// From the means of d and of d^2, where d is the data less `centre`.
template <class Real>
struct Moments {
  Moments(float centre, Real mean_of_d, Real mean_of_squares)
      : centre(centre), offset(mean_of_d), squares(mean_of_squares), variance(mean_of_squares - offset * offset) {}

  // Whether the subtraction above lost at most three bits. If not, the data are summed again around `mean()`.
  bool is_accurate() const { return offset * offset <= 7 * variance && variance < INFINITY; }
  Real mean() const { return centre + offset; }
  Real clamped_variance() const { return std::max<Real>(variance, 0); }

  float centre;
  Real offset, squares, variance;
};

}  // namespace tunery::TUNERY_ISA
