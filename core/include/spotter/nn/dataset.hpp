#pragma once

#include <cstdint>
#include <optional>
#include <spotter/runtime/communicator.hpp>
#include <spotter/runtime/tensor.hpp>
#include <spotter/training/serializer.hpp>
#include <string>
#include <utility>

namespace spotter::nn {

class Iterator;

/// How a Dataset turns stored values into a batch's inputs.
struct DatasetOptions {
  /// Multiplies the inputs as a batch is made, so that images can stay bytes in memory.
  double scale = 1;
  /// What error messages call the data, such as its file's name.
  std::string name{};
  /// Added to the inputs after the scale.
  double offset = 0;
};

/// The order in which an Iterator takes the examples, and whether it ends.
struct IteratorOptions {
  /// Take each epoch in a new random order.
  bool shuffle = true;
  /// Go on into the next epoch, so that every batch is full. Unless this is set, nn::evaluation() and infer() make
  /// one pass, and everything else, next() included, repeats.
  std::optional<bool> repeat{};
  /// With the epoch's number, it decides the random order.
  std::uint64_t seed = 0;
};

/// Examples on one device, where their batches are also made. Copies share the memory.
class SPOTTER_API Dataset {
 public:
  /// Inputs and targets of any dtype, an example in each row. Tensors are shared; other memory must outlive the data
  /// set and its iterators.
  Dataset(const TensorView& x, std::optional<TensorView> t, DatasetOptions options = {});

  /// The number of examples.
  [[nodiscard]] std::int64_t size() const { return x_.shape()[0]; }
  /// The inputs as stored, without the scale and the offset.
  [[nodiscard]] const TensorView& x() const { return x_; }
  /// The targets as stored, if there are any.
  [[nodiscard]] const std::optional<TensorView>& t() const { return t_; }
  /// As given to the constructor.
  [[nodiscard]] const DatasetOptions& options() const { return options_; }

  /// The first `count` examples, or all if there are fewer, without a copy.
  [[nodiscard]] Dataset first(std::int64_t count) const;

  /// The examples in a random order, cut in two: those to train on, and the share `held_out`, with at least one in
  /// each. Inputs and targets are copied, as a batch has them.
  [[nodiscard]] std::pair<Dataset, Dataset> split(double held_out, std::uint64_t seed = 0) const;

  /// The same examples on another device. Blocks only when they leave a GPU.
  [[nodiscard]] Dataset to(const Stream& stream) const;

  /// Throws ArgumentError if there are no examples or the size is not positive.
  [[nodiscard]] Iterator batches(std::int64_t batch_size, IteratorOptions options = {}) const;

 private:
  TensorView x_;
  std::optional<TensorView> t_;
  DatasetOptions options_;
};

/// The examples of one step, one in each row, on the data set's device.
struct Batch {
  /// float32.
  Tensor x{};
  /// int32 for integer targets, float32 for others, and empty if there are none.
  Tensor t{};

  /// The number of examples.
  [[nodiscard]] std::int64_t size() const { return x.shape()[0]; }

  /// Blocks only when the batch leaves a GPU.
  [[nodiscard]] Batch to(const Stream& stream) const { return {x.to(stream), t.size() > 0 ? t.to(stream) : t}; }
};

/// Walks through a data set in batches. The order depends on the seed and the epoch alone, on every device.
class SPOTTER_API Iterator {
 public:
  /// Nothing once an iterator that does not repeat has given its last, perhaps short, batch. Does not block. With a
  /// `part`, it makes only that share of the batch, which may be empty, and moves on by the whole.
  std::optional<Batch> next(Part part = {});

  /// Goes back to the start of the first epoch.
  void reset();

  /// Examples given so far.
  [[nodiscard]] std::int64_t examples() const { return examples_; }

  /// Epochs so far, with their fraction.
  [[nodiscard]] double epoch() const { return static_cast<double>(examples_) / static_cast<double>(dataset_.size()); }

  /// Whether the last batch reached or passed the end of an epoch.
  [[nodiscard]] bool is_new_epoch() const { return examples_ / dataset_.size() > previous_ / dataset_.size(); }

  /// The examples that it walks through.
  [[nodiscard]] const Dataset& dataset() const { return dataset_; }
  /// The examples in a whole batch, over all ranks.
  [[nodiscard]] std::int64_t batch_size() const { return batch_size_; }
  /// As given to Dataset::batches().
  [[nodiscard]] const IteratorOptions& options() const { return options_; }

  /// The position and the seed. Refuses the state of a data set of another size.
  void serialize(const Serializer& fields);

 private:
  friend class Dataset;

  Iterator(Dataset dataset, std::int64_t batch_size, IteratorOptions options)
      : dataset_{std::move(dataset)}, batch_size_{batch_size}, options_{options} {}

  Dataset dataset_;
  std::int64_t batch_size_;
  IteratorOptions options_;
  std::int64_t examples_ = 0;
  std::int64_t previous_ = 0;
};

}  // namespace spotter::nn
