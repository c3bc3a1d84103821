#pragma once

#include <spotter/statistics/results.hpp>
#include <vector>

#include "statistics/backend.hpp"

namespace spotter::detail::statistics {

/// Where a tensor's record is: in which group's records, and at which row.
struct RecordPlace {
  std::size_t group;
  std::size_t row;
  std::int64_t size;
};

/// What the copies of one Statistics share.
struct Contents {
  StatisticsOptions options;
  Request request;
  std::vector<RecordPlace> places;
  /// One for each group.
  std::vector<Value> records;
};

/// Records in host memory, in the order of their tensors, followed by the tensors' sizes. All start at zero.
class Records {
 public:
  Records(RecordLayout layout, std::size_t count)
      : layout_{layout}, count_{count}, numbers_(count * (layout.width() + 1)) {}

  [[nodiscard]] const RecordLayout& layout() const { return layout_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  std::vector<double>& numbers() { return numbers_; }
  double* operator[](std::size_t tensor) { return &numbers_[tensor * layout_.width()]; }
  RecordHead& head(std::size_t tensor) { return *reinterpret_cast<RecordHead*>((*this)[tensor]); }
  double& size_of(std::size_t tensor) { return numbers_[count_ * layout_.width() + tensor]; }
  double finite(std::size_t tensor) {
    return size_of(tensor) - head(tensor).nans - head(tensor).posinfs - head(tensor).neginfs;
  }

 private:
  RecordLayout layout_;
  std::size_t count_;
  std::vector<double> numbers_;
};

/// Tensors that are neither shards nor differences.
inline std::vector<RankTensor> whole(const std::vector<TensorView>& tensors) {
  std::vector<RankTensor> wholes;
  wholes.reserve(tensors.size());
  for (const TensorView& tensor : tensors) wholes.push_back({tensor});
  return wholes;
}

/// The tensors of one call, in groups that share a stream and so a DevicePlan.
class Batch {
 public:
  struct Group {
    Stream stream;
    std::vector<Input> inputs;

    friend bool operator==(const Group&, const Group&) = default;
  };

  /// `notes` is empty, or has one for each tensor.
  Batch(const std::vector<RankTensor>& tensors, const StatisticsOptions& options,
        const std::vector<cpu::ShardNotes*>& notes = {});

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

  [[nodiscard]] std::unique_ptr<DevicePlan> prepare(const Group& group, const EngineOptions& options) const;
  [[nodiscard]] Tensor allocate_records(const Group& group) const;

  /// Queues the copy of each group's records.
  [[nodiscard]] Statistics results(const std::vector<Tensor>& records) const;

  [[nodiscard]] static const Contents& contents_of(const Statistics& results) { return *results.contents_; }

  /// Blocks.
  [[nodiscard]] static Records records_of(const Statistics& results);
  [[nodiscard]] static Statistics results(Records records, const StatisticsOptions& options);

 private:
  StatisticsOptions options_;
  Request request_;
  std::vector<Group> groups_;
  std::vector<RecordPlace> places_;
};

}  // namespace spotter::detail::statistics
