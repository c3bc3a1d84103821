#include <spotter/runtime/stopwatch.hpp>

#include "runtime/backend.hpp"

namespace spotter {

using namespace detail::runtime;

Stopwatch::Stopwatch(Stream stream)
    : stream_{std::move(stream)}, device_start_{stream_.device().is_cpu() ? nullptr : gpu().mark(stream_)} {}

Value Stopwatch::seconds() const {
  if (!device_start_) return std::chrono::duration<double>(std::chrono::steady_clock::now() - host_start_).count();
  const auto between = [start = device_start_, end = gpu().mark(stream_)](auto /*sources*/, auto result) {
    result[0] = gpu().seconds(start.get(), end.get());
  };
  // The source arrives after the second mark, so the result is pending for as long as that is.
  return Value::derive({Tensor::zeros({}, DType::uint8, stream_)}, {}, DType::float64, between);
}

}  // namespace spotter
