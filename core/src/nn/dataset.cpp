#include <fmt/format.h>

#include <algorithm>
#include <spotter/nn/dataset.hpp>
#include <spotter/runtime/error.hpp>

#include "nn/backend.hpp"

namespace spotter::nn {

using namespace detail::nn;

namespace {

TensorView packed(const TensorView& tensor) { return tensor.is_contiguous() ? tensor : tensor.clone(); }

Tensor rows_like(const TensorView& source, std::int64_t count, DType dtype) {
  Shape shape = source.shape();
  shape[0] = count;
  return Tensor::empty(shape, dtype, source.stream());
}

void take(const Tensor& target, const TensorView& source, const Tensor& rows, InputScale scale) {
  if (target.size() > 0) backend_of(source.stream()).take_rows(target, source, rows.data<std::int64_t>(), scale);
}

}  // namespace

Dataset::Dataset(const TensorView& x, std::optional<TensorView> t, DatasetOptions options)
    : x_{packed(x)}, t_{std::move(t)}, options_{std::move(options)} {
  if (x.shape().rank() == 0 || (t_ && (t_->shape().rank() == 0 || t_->shape()[0] != size()))) {
    throw ArgumentError{
        fmt::format("Dataset: the inputs have shape {} and the targets {}, but both need a row for each example.",
                    to_string(x.shape()), t_ ? to_string(t_->shape()) : "are absent")};
  }
  if (!t_) return;
  if (t_->device() != x.device()) {
    throw ArgumentError{
        fmt::format("Dataset: the inputs are on {} but the targets are on {}. Move them with t.to(x.device()).",
                    x.device().name(), t_->device().name())};
  }
  t_ = packed(t_->to(x.stream()));
}

Dataset Dataset::first(std::int64_t count) const {
  const std::int64_t end = std::min(count, size());
  return {x_.rows(0, end), t_ ? std::optional{t_->rows(0, end)} : std::nullopt, options_};
}

std::pair<Dataset, Dataset> Dataset::split(double held_out, std::uint64_t seed) const {
  if (!(held_out > 0 && held_out < 1) || size() < 2) {
    throw ArgumentError{
        fmt::format("split: a share of {} cannot be held out of {} examples. It takes two or more, and a "
                    "share between 0 and 1.",
                    held_out, size())};
  }
  const Batch all = batches(size(), {.seed = seed}).next().value();
  const std::int64_t cut =
      std::clamp<std::int64_t>(std::llround(static_cast<double>(size()) * (1 - held_out)), 1, size() - 1);
  const auto part = [&](std::int64_t begin, std::int64_t end) {
    return Dataset{
        all.x.rows(begin, end), t_ ? std::optional{all.t.rows(begin, end)} : std::nullopt, {.name = options_.name}};
  };
  return {part(0, cut), part(cut, size())};
}

Dataset Dataset::to(const Stream& stream) const {
  return {x_.to(stream), t_ ? std::optional{t_->to(stream)} : std::nullopt, options_};
}

Iterator Dataset::batches(std::int64_t batch_size, IteratorOptions options) const {
  if (size() == 0) throw ArgumentError{"batches: the data set has no examples."};
  if (batch_size < 1)
    throw ArgumentError{fmt::format("batches: the batch size is {}, but must be at least 1.", batch_size)};
  return {*this, batch_size, options};
}

std::optional<Batch> Iterator::next(Part part) {
  if (part.index < 0 || part.index >= part.count) {
    throw ArgumentError{fmt::format("next: there is no part {} of {}.", part.index, part.count)};
  }
  const std::int64_t count =
      options_.repeat.value_or(true) ? batch_size_ : std::min(batch_size_, dataset_.size() - examples_);
  if (count <= 0) return std::nullopt;
  const Stream& stream = dataset_.x().stream();
  const Tensor rows = Tensor::empty({part.end(count) - part.begin(count)}, DType::int64, stream);
  // Before any work, so that a batch that does not fit is refused at once.
  Batch batch{rows_like(dataset_.x(), rows.size(), DType::float32)};
  run_each(ChooseExamples{rows.data<std::int64_t>(), examples_ + part.begin(count), dataset_.size(), options_.shuffle,
                          options_.seed},
           rows.size(), stream);

  take(batch.x, dataset_.x(), rows,
       {static_cast<float>(dataset_.options().scale), static_cast<float>(dataset_.options().offset)});
  if (const auto& t = dataset_.t()) {
    batch.t = rows_like(*t, rows.size(), t->dtype() >= DType::int8 ? DType::int32 : DType::float32);
    take(batch.t, *t, rows, {});
  }
  previous_ = examples_;
  examples_ += count;
  return batch;
}

void Iterator::reset() { examples_ = previous_ = 0; }

void Iterator::serialize(const Serializer& fields) {
  // An empty tensor with the size as an extent: one of another size is refused before anything is loaded.
  fields("dataset", Tensor::empty({dataset_.size(), 0}));
  fields("examples", examples_);
  fields("previous", previous_);
  fields("seed", options_.seed);
}

}  // namespace spotter::nn
