#pragma once

#include "runtime/elements.hpp"

namespace spotter::detail::runtime {

/// An element of difference(). Devices differ in the NaN that they make, which a fingerprint would show, so all NaNs
/// become NumPy's.
template <class T>
SPOTTER_HOST_DEVICE Real<T> stored_difference(T a, T b) {
  const Real<T> result = real_difference(a, b);
  return __builtin_isnan(result) ? static_cast<Real<T>>(__builtin_nan("")) : result;
}

}  // namespace spotter::detail::runtime
