#include "training/replicas.hpp"

#include <fmt/ranges.h>

#include <sstream>

#include "runtime/backend.hpp"
#include "support/text.hpp"

namespace spotter::detail::training {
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

void broadcast_text(Communicator& ranks, std::string& text) {
  std::int64_t length = std::ssize(text);
  ranks.broadcast({&length, DType::int64, {}});
  text.resize(length);
  ranks.broadcast({text.data(), DType::uint8, {length}});
}

}  // namespace

void broadcast_weights(Communicator& ranks, const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) {
    if (parameter.sharded) continue;
    const TensorView packed = parameter.data.is_contiguous() ? parameter.data : parameter.data.clone();
    ranks.broadcast(packed);
    if (!parameter.data.is_contiguous()) parameter.data.copy_from(packed);
    if (parameter.write_back) parameter.write_back();
  }
}

// Sends the keys, dtypes and shapes as one text, and then each field.
void broadcast_state(Communicator& ranks, SavedState& state) {
  constexpr int text = -1;
  std::string outline;
  for (const auto& [key, field] : state) {
    const Tensor* const tensor = std::get_if<Tensor>(&field);
    const Shape shape = tensor != nullptr ? tensor->shape() : Shape{};
    outline += fmt::format("{} {} {} {}:{}", tensor != nullptr ? static_cast<int>(tensor->dtype()) : text, shape.rank(),
                           fmt::join(shape, " "), key.size(), key);
  }
  broadcast_text(ranks, outline);
  std::istringstream fields{outline};
  int type = 0;
  for (std::size_t count = 0; fields >> type >> count;) {
    std::vector<std::int64_t> extents(count);
    for (std::int64_t& extent : extents) fields >> extent;
    (fields >> count).ignore();
    std::string key(count, ' ');
    fields.read(key.data(), std::ssize(key));
    if (type == text) {
      broadcast_text(ranks, std::get<std::string>(state.try_emplace(key, std::string{}).first->second));
    } else {
      if (ranks.rank() > 0) state.emplace(key, Tensor::empty(Shape{extents}, static_cast<DType>(type)));
      ranks.broadcast(std::get<Tensor>(state.at(key)));
    }
  }
}

void average_gradients(Communicator& ranks, const std::vector<Parameter>& parameters, double share) {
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
  if (!ranks.all_equal(outline)) {
    throw ArgumentError{
        "Averaging gradients: a parameter has a gradient on some ranks only, or on a GPU on some only. Give a "
        "parameter that a rank did not use a gradient of zeros, and every rank the same kind of device."};
  }
  for (std::span<const TensorView> rest = gradients; !rest.empty();) {
    std::size_t count = 1;
    std::int64_t size = rest[0].size();
    for (; count < rest.size() && size + rest[count].size() <= bucket_elements; size += rest[count++].size()) {
      if (rest[count].stream() != rest[0].stream() || summed_as(rest[count]) != summed_as(rest[0])) break;
    }
    average_bucket(ranks, rest.first(count), size, share);
    rest = rest.subspan(count);
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.write_back && parameter.grad && !parameter.sharded) parameter.write_back();
  }
}

}  // namespace spotter::detail::training
