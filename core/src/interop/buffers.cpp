#include <spotter/interop/buffers.hpp>
#include <spotter/runtime/error.hpp>

#include "support/text.hpp"

namespace spotter {
namespace {

TensorView cut(const TensorView& buffer, std::string_view holds, const Slice& slice, std::int64_t start) {
  const std::int64_t size = slice.shape.elements();
  if (start < 0 || size > buffer.size() - start) {
    throw ArgumentError{fmt::format("slice_parameters: {} needs {} elements from {} on, but the buffer of {} has {}.",
                                    in_quotes(slice.name), size, start, holds, buffer.size())};
  }
  return buffer.reshape({buffer.size()}).rows(start, start + size).reshape(slice.shape);
}

}  // namespace

std::vector<Parameter> slice_parameters(const TensorView& data, const std::optional<TensorView>& grad,
                                        const std::vector<Slice>& slices) {
  std::vector<Parameter> parameters;
  std::int64_t end = 0;
  for (const Slice& slice : slices) {
    const std::int64_t start = slice.offset.value_or(end);
    Parameter& parameter = parameters.emplace_back(Parameter{slice.name, cut(data, "data", slice, start)});
    if (grad) parameter.grad = cut(*grad, "gradients", slice, start);
    end = start + parameter.data.size();
  }
  return parameters;
}

}  // namespace spotter
