#pragma once

#include <spotter/statistics/results.hpp>
#include <vector>

#include "statistics/backend.hpp"

namespace spotter {

/// Where a tensor's record is: in which group's records, and at which row.
struct RecordPlace {
  std::size_t group;
  std::size_t row;
  std::int64_t size;
};

struct Statistics::Contents {
  StatisticsOptions options;
  Request request;
  std::vector<RecordPlace> places;
  /// One for each group.
  std::vector<Value> records;
  /// The second axis of percentiles, histogram and exponents, where they were asked for.
  Axes inner_axes;
};

/// The tensors of one call, in groups that share a stream and so a DevicePlan.
class Batch {
 public:
  struct Group {
    Stream stream;
    std::vector<Input> inputs;

    friend bool operator==(const Group&, const Group&) = default;
  };

  Batch(const std::vector<TensorView>& tensors, const StatisticsOptions& options);

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

  [[nodiscard]] std::unique_ptr<DevicePlan> prepare(const Group& group, const EngineOptions& options) const;
  [[nodiscard]] Tensor allocate_records(const Group& group) const;

  /// Queues the copy of each group's records.
  [[nodiscard]] Statistics results(const std::vector<Tensor>& records) const;

 private:
  StatisticsOptions options_;
  Request request_;
  std::vector<Group> groups_;
  std::vector<RecordPlace> places_;
};

}  // namespace spotter
