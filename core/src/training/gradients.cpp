#include "training/gradients.hpp"

#include "runtime/backend.hpp"
#include "runtime/collectives.hpp"
#include "support/text.hpp"

namespace spotter::detail {
namespace {

/// Large enough that a message's latency does not count. A larger gradient is a bucket by itself.
constexpr std::int64_t bucket_elements = std::int64_t{1} << 23;

DType summed_as(const TensorView& gradient) {
  return gradient.dtype() == DType::float64 ? DType::float64 : DType::float32;
}

void average_bucket(Communicator& ranks, std::span<const TensorView> gradients, std::int64_t size, double share) {
  // Without examples there is nothing to add, and the gradients may be NaN.
  const Tensor bucket =
      (share > 0 ? Tensor::empty : Tensor::zeros)({size}, summed_as(gradients[0]), gradients[0].stream());
  auto& memory = detail::runtime::memory_of(bucket.device());
  std::vector<TensorView> places;
  for (std::int64_t start = 0; const TensorView& gradient : gradients) {
    places.push_back(bucket.rows(start, start + gradient.size()));
    start += gradient.size();
    if (share > 0) memory.scale(places.back(), gradient, share);
  }
  ranks.all_reduce(bucket, Reduction::sum);
  for (std::size_t index = 0; index < gradients.size(); ++index) memory.scale(gradients[index], places[index], 1);
}

}  // namespace

void average_gradients(Communicator& ranks, const std::vector<Parameter>& parameters, std::int64_t own_examples,
                       std::int64_t all_examples) {
  std::vector<TensorView> gradients;
  std::string outline;
  for (const Parameter& parameter : parameters) {
    if (parameter.sharded || !parameter.grad || parameter.grad->size() == 0) continue;
    if (parameter.grad->dtype() > DType::bfloat16) {
      throw ArgumentError{
          fmt::format("Averaging gradients: that of {} is {}. Keep it in a float type of 16 bits or more.",
                      in_quotes(parameter.name), name_of(parameter.grad->dtype()))};
    }
    gradients.push_back(*parameter.grad);
    outline.append(parameter.name) += parameter.grad->device().is_cpu() ? '\0' : '\1';
  }
  if (!all_agree(ranks, outline)) {
    throw ArgumentError{
        "Averaging gradients: a parameter has a gradient on some ranks only, or on a GPU on some only. Give a "
        "parameter that a rank did not use a gradient of zeros, and every rank the same kind of device."};
  }
  const double share = static_cast<double>(own_examples) / static_cast<double>(std::max<std::int64_t>(all_examples, 1));
  for (std::span<const TensorView> rest = gradients; !rest.empty();) {
    std::size_t count = 1;
    std::int64_t size = rest[0].size();
    for (; count < rest.size() && size + rest[count].size() <= bucket_elements; size += rest[count++].size()) {
      if (rest[count].stream() != rest[0].stream() || summed_as(rest[count]) != summed_as(rest[0])) break;
    }
    average_bucket(ranks, rest.first(count), size, share);
    rest = rest.subspan(count);
  }
}

}  // namespace spotter::detail
