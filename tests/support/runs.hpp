#pragma once

// Small pieces from which tests put runs together.

#include <functional>
#include <map>
#include <spotter/training.hpp>
#include <vector>

#include "support/test.hpp"

namespace spotter::test {

/// Keeps every row. Read it once the run has ended.
class Recorder final : public Reporter {
 public:
  void write(const Row& row) override { rows.push_back(row); }

  /// The iterations that have a key.
  [[nodiscard]] std::vector<std::int64_t> iterations(const std::string& key) const {
    std::vector<std::int64_t> found;
    for (const Row& row : rows) {
      if (row.observation.find(key) != nullptr) found.push_back(row.progress.iteration);
    }
    return found;
  }

  /// The elements under a key, row after row.
  [[nodiscard]] std::vector<double> values(const std::string& key) const {
    std::vector<double> found;
    for (const Row& row : rows) {
      const Observation::Entry* const entry = row.observation.find(key);
      for (const double value : entry != nullptr ? entry->value.to_host() : std::vector<double>{})
        found.push_back(value);
    }
    return found;
  }

  std::vector<Row> rows;
};

/// An updater whose step is a function, with one hyperparameter, "lr".
class Scripted final : public Updater {
 public:
  explicit Scripted(std::function<void(Context&)> step = {}, std::int64_t examples = 0, std::int64_t batch = 1)
      : step_{std::move(step)}, epoch_size_{examples}, batch_size_{batch} {}

  void update(Context& context) override {
    context.count_examples(batch_size_);
    if (step_) step_(context);
  }
  void finalize() override {
    if (on_finalize) on_finalize();
  }
  [[nodiscard]] std::int64_t epoch_size() const override { return epoch_size_; }
  [[nodiscard]] std::vector<Parameter> parameters() const override { return tensors; }
  [[nodiscard]] Hyperparameters hyperparameters() const override { return {{"lr", lr}}; }
  void set_hyperparameter(std::string_view /*name*/, double value) override { lr = value; }

  double lr = 1;
  std::vector<Parameter> tensors;
  std::function<void()> on_finalize;

 private:
  std::function<void(Context&)> step_;
  std::int64_t epoch_size_;
  std::int64_t batch_size_;
};

inline std::shared_ptr<Scripted> scripted(std::function<void(Context&)> step = {}, std::int64_t epoch_size = 0,
                                          std::int64_t batch_size = 1) {
  return std::make_shared<Scripted>(std::move(step), epoch_size, batch_size);
}

/// Reports as "main/x" the number of steps before this one.
inline void count_up(Context& context) { context.report("x", static_cast<double>(context.previous().iteration)); }

/// Saves a run's state in memory after one iteration, or resumes from that state if there is one.
class Checkpoint final : public Extension {
 public:
  Checkpoint(SavedState& state, std::int64_t iteration) : state_{&state}, iteration_{iteration} {}

  void prepare(Context& context) override {
    if (!state_->empty()) context.resume(*state_);
  }
  void run(Context& context) override {
    if (context.progress().iteration == iteration_)
      context.save_state([this](SavedState saved) { *state_ = std::move(saved); });
  }

 private:
  SavedState* state_;
  std::int64_t iteration_;
};

/// One dimension of float32 on the device under test.
inline Tensor floats(const std::vector<float>& values) { return Tensor::from(values, {std::ssize(values)}, device()); }

using Iterations = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

inline void check_close(const Numbers& actual, const Numbers& expected, double absolute, double relative = 0) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t index = 0; index < actual.size(); ++index) {
    CAPTURE(index, actual[index], expected[index]);
    CHECK(std::abs(actual[index] - expected[index]) <= absolute + relative * std::abs(expected[index]));
  }
}

}  // namespace spotter::test
