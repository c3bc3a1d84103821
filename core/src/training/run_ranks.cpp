// What the ranks of a data-parallel run tell each other, apart from gradients.

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "runtime/collectives.hpp"
#include "support/text.hpp"
#include "training/run.hpp"

namespace spotter::detail {
namespace {

void broadcast_in_place(Communicator& ranks, const TensorView& values) {
  if (values.is_contiguous()) return ranks.broadcast(values);
  const Tensor packed = values.clone();
  ranks.broadcast(packed);
  values.copy_from(packed);
}

/// The keys, dtypes and shapes as text, and then each field.
void broadcast_state(Communicator& ranks, SavedState& state) {
  constexpr int text = -1;
  std::string outline;
  for (const auto& [key, field] : state) {
    const Tensor* const tensor = std::get_if<Tensor>(&field);
    const Shape shape = tensor != nullptr ? tensor->shape() : Shape{};
    outline += fmt::format("{} {} {} {}:{}", tensor != nullptr ? static_cast<int>(tensor->dtype()) : text, shape.rank(),
                           fmt::join(shape, " "), key.size(), key);
  }
  broadcast(ranks, outline);
  std::istringstream fields{outline};
  int type = 0;
  for (std::size_t count = 0; fields >> type >> count;) {
    std::vector<std::int64_t> extents(count);
    for (std::int64_t& extent : extents) fields >> extent;
    (fields >> count).ignore();
    std::string key(count, ' ');
    fields.read(key.data(), std::ssize(key));
    if (type == text) {
      broadcast(ranks, std::get<std::string>(state.try_emplace(key, std::string{}).first->second));
    } else {
      if (ranks.rank() > 0) state.emplace(key, Tensor::empty(Shape{extents}, static_cast<DType>(type)));
      ranks.broadcast(std::get<Tensor>(state.at(key)));
    }
  }
}

}  // namespace

void Run::distribute(std::shared_ptr<Communicator> ranks) {
  expect(phase_ == Phase::new_run, "distribute", "call it before the run starts");
  if (!ranks) throw ArgumentError{"distribute: the communicator is null."};
  ranks_ = ranks->size() > 1 ? std::move(ranks) : nullptr;
}

bool Run::on_any_rank(bool own) const {
  std::vector<double> flag{own ? 1.0 : 0.0};
  all_reduce(*ranks_, flag, Reduction::max);
  return flag[0] > 0;
}

void Run::join_ranks() {
  const std::vector<Parameter> parameters = model_->parameters();
  std::string outline = std::to_string(row_.progress.epoch_size);
  for (const Parameter& parameter : parameters) {
    outline += parameter.name + (parameter.sharded ? "" : to_string(parameter.data.shape()));
    outline.append(name_of(parameter.data.dtype())) += parameter.data.device().is_cpu() ? '\0' : '\1';
  }
  if (!all_agree(*ranks_, outline)) {
    throw ArgumentError{
        "distribute: the ranks differ in their epoch size, or in the names, shapes or dtypes of their parameters, or "
        "only some have a GPU. Give each the same model and kind of device, and the size of the whole data set."};
  }
  resuming_ = on_any_rank(resuming_);
  if (on_any_rank(restored_)) return share_state();
  for (const Parameter& parameter : parameters) {
    if (!parameter.sharded) broadcast_in_place(*ranks_, parameter.data);
  }
}

/// Either rank 0 has resumed for all, or each rank has for itself.
void Run::share_state() {
  if (!on_any_rank(restored_ && ranks_->rank() > 0)) {
    if (std::ranges::any_of(model_->parameters(), &Parameter::sharded)) {
      throw ArgumentError{
          "Resuming: only rank 0 has a snapshot, and it lacks the others' pieces of the sharded parameters. Bring back "
          "their snapshots, or remove it."};
    }
    broadcast_state(*ranks_, resumed_state_);
    if (!restored_) restore(resumed_state_);
  }
  resumed_state_.clear();
  if (all_agree(*ranks_, std::to_string(row_.progress.iteration))) return;
  throw ArgumentError{fmt::format(
      "Resuming: rank {} is at iteration {}, and another is not. Remove the snapshots that not every rank has.",
      ranks_->rank(), row_.progress.iteration)};
}

void Run::pool_progress() {
  Progress& progress = row_.progress;
  own_examples_ = progress.examples - row_.previous.examples;
  std::vector<double> sums{static_cast<double>(own_examples_), ranks_->rank() == 0 ? progress.elapsed_time : 0};
  all_reduce(*ranks_, sums, Reduction::sum);
  progress.examples = row_.previous.examples + static_cast<std::int64_t>(sums[0]);
  progress.elapsed_time = sums[1];
  progress_pooled_ = true;
}

void Run::pool_metrics() {
  const auto own = static_cast<double>(own_examples_);
  const auto all = static_cast<double>(row_.progress.examples - row_.previous.examples);
  // Each key's weight and number of dimensions are pooled too, under the key and one or two slashes, which is no key.
  // A count has no weight in its sum.
  WeightedSums sums;
  for (const std::string& key : std::exchange(step_keys_, {})) {
    const Observation::Entry& entry = *row_.observation.find(key);
    if (own == 0) continue;
    const double share = entry.options.summed ? 1 : own;
    sums[key] = {entry.value.item() * share, entry.options.summed ? 0 : own};
    sums[key + '/'] = {(entry.options.weight == own ? all : entry.options.weight) * own, own};
    sums[key + "//"] = {static_cast<double>(entry.value.shape().rank()), 1};
  }
  pool(*ranks_, sums);
  const auto mean = [&](const std::string& key) { return sums.at(key).sum / sums.at(key).weight; };
  for (const auto& [key, values] : sums) {
    if (key.ends_with('/')) continue;
    const bool summed = values.weight == 0;
    const double number = summed ? values.sum : mean(key);
    const std::vector<std::int64_t> ones(static_cast<std::size_t>(mean(key + "//")), 1);
    keys_.set(row_.observation, {}, key,
              ones.empty() ? Value{number} : Value{Tensor::from<double>({number}, Shape{ones})},
              {.weight = mean(key + '/'), .summed = summed});
  }
}

void Run::agree_on_stopping() {
  std::vector<double> flags{stop_wanted_ ? 1.0 : 0.0, stop_fired_ ? 1.0 : 0.0};
  all_reduce(*ranks_, flags, Reduction::max);
  stop_requested_ = flags[0] > 0;
  stop_fired_ = flags[1] > 0;
}

}  // namespace spotter::detail
