#pragma once

namespace spotter::detail::nn {

/// One visitor from a function for each alternative of a variant.
template <class... Functions>
struct Overloaded : Functions... {
  using Functions::operator()...;
};

template <class... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

inline float narrow(double hyperparameter) { return static_cast<float>(hyperparameter); }

}  // namespace spotter::detail::nn
