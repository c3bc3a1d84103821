#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace spotter::detail::runtime {

/// Gives this thread IEEE arithmetic for a scope. Training programs often flush denormals to zero, which would
/// make them compare equal to zero here.
class KeepDenormals {
 public:
#ifdef __SSE2__
  KeepDenormals() : saved_{_mm_getcsr()} { _mm_setcsr(_MM_MASK_MASK); }
  ~KeepDenormals() { _mm_setcsr(saved_); }
#else
  KeepDenormals() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~KeepDenormals() { std::fesetenv(&saved_); }
#endif
  KeepDenormals(const KeepDenormals&) = delete;
  KeepDenormals& operator=(const KeepDenormals&) = delete;

 private:
#ifdef __SSE2__
  unsigned saved_;
#else
  std::fenv_t saved_;
#endif
};

}  // namespace spotter::detail::runtime
