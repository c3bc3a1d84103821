#include "statistics/batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <spotter/runtime/error.hpp>

#include "runtime/plugin.hpp"

namespace spotter::detail::statistics {

GpuStatisticsBackend& gpu_statistics() { return cuda_backend<GpuStatisticsBackend>("spotter_cuda_statistics"); }

Batch::Batch(const std::vector<RankTensor>& tensors, const StatisticsOptions& options,
             const std::vector<cpu::ShardNotes*>& notes)
    : options_{options}, request_{Request::of(options)} {
  places_.reserve(tensors.size());
  for (const RankTensor& own : tensors) {
    const TensorView& tensor = own.values;
    auto group = std::ranges::find(groups_, tensor.stream(), &Group::stream);
    if (group == groups_.end()) group = groups_.insert(group, {tensor.stream(), {}});
    places_.push_back({static_cast<std::size_t>(group - groups_.begin()), group->inputs.size(), tensor.size()});
    group->inputs.push_back(Input::of(tensor, own.minus));
    if (request_.fingerprint) group->inputs.back().positions = Input::positions_of(own);
    if (!notes.empty()) group->inputs.back().notes = notes[places_.size() - 1];
  }
  // The GPUs work while the CPU does.
  const auto cpu = std::find_if(groups_.begin(), groups_.end(), [](auto& group) { return group.stream == Stream{}; });
  if (cpu == groups_.end() || cpu + 1 == groups_.end()) return;
  const auto from = static_cast<std::size_t>(cpu - groups_.begin());
  const std::size_t to = groups_.size() - 1;
  std::swap(groups_[from], groups_[to]);
  for (RecordPlace& place : places_) place.group = place.group == from ? to : place.group == to ? from : place.group;
}

std::unique_ptr<DevicePlan> Batch::prepare(const Group& group, const EngineOptions& options) const {
  if (options.threads < 0) {
    throw ArgumentError{fmt::format("Statistics: {} threads were asked for. Give 0 for all cores.", options.threads)};
  }
  StatisticsBackend& backend = group.stream.device().is_cpu() ? cpu_statistics() : gpu_statistics();
  return backend.prepare(group.inputs, request_, group.stream, options);
}

Tensor Batch::allocate_records(const Group& group) const {
  return Tensor::empty({std::ssize(group.inputs), request_.layout().width()}, DType::float64, group.stream);
}

Statistics Batch::results(const std::vector<Tensor>& records) const {
  return Statistics{
      std::make_shared<const Contents>(Contents{options_, request_, places_, {records.begin(), records.end()}})};
}

Records Batch::records_of(const Statistics& results) {
  const Contents& contents = *results.contents_;
  std::vector<std::vector<double>> groups;
  groups.reserve(contents.records.size());
  for (const Value& group : contents.records) groups.push_back(group.to_host());
  Records records{contents.request.layout(), contents.places.size()};
  for (std::size_t tensor = 0; const RecordPlace& place : contents.places) {
    std::copy_n(&groups[place.group][place.row * records.layout().width()], records.layout().width(), records[tensor]);
    records.size_of(tensor++) = static_cast<double>(place.size);
  }
  return records;
}

Statistics Batch::results(Records records, const StatisticsOptions& options) {
  const Request request = Request::of(options);
  std::vector<RecordPlace> places;
  places.reserve(records.count());
  for (std::size_t tensor = 0; tensor < records.count(); ++tensor) {
    places.push_back({0, tensor, static_cast<std::int64_t>(records.size_of(tensor))});
  }
  return Statistics{
      std::make_shared<const Contents>(Contents{options, request, std::move(places), {TensorView{records.numbers()}}})};
}

}  // namespace spotter::detail::statistics
