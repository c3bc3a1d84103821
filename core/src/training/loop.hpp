#pragma once

#include "support/fork.hpp"
#include "training/ranks.hpp"
#include "training/statistics_cache.hpp"

namespace spotter::detail::training {

/// Calls the parts of a run in order, and refuses calls that come in the wrong phase. ExtensionManager and Context
/// forward to it.
class Loop {
 public:
  Loop(std::shared_ptr<Model> model, ManagerOptions options);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  void start();
  [[nodiscard]] bool running();
  /// With `has_body`, the caller catches the step's errors and passes them to fail(). Otherwise guard() does.
  Context& begin_step(bool has_body);
  void end_step(bool has_body);
  void cancel_step();
  [[nodiscard]] SavedState save_state();
  void finish();
  /// Ends the run after an error, unless it has ended.
  void fail(std::exception_ptr error);

  /// Whether this is a forked child's copy of a started run, whose threads and files are the parent's.
  [[nodiscard]] bool inherited() const { return started_in_.inherited() && phase_ != Phase::attaching; }

 private:
  friend class spotter::Context;
  friend class spotter::ExtensionManager;

  /// In order. Each step repeats those from `between_steps` to `after_update`.
  enum class Phase : std::uint8_t {
    attaching,
    preparing,
    initializing,
    between_steps,
    gradients,
    before_update,
    update,
    after_update,
    stopping,
    finalizing,
    ended,
  };

  /// Whether the caller is the owner of the loop, between its begin_step() and end_step().
  [[nodiscard]] bool in_callback_step() const { return callback_step_ && extensions_.caller() == nullptr; }

  /// Returns `call()`. Between begin_step() and end_step(), nobody else would end the run if that throws.
  template <class Call>
  auto guard(Call call) {
    try {
      return call();
    } catch (...) {
      if (in_callback_step()) fail(std::current_exception());
      throw;
    }
  }

  void expect(bool right_time, std::string_view call, std::string_view rule) {
    if (!right_time) refuse(call, rule);
  }
  [[noreturn]] void refuse(std::string_view call, std::string_view rule);

  void refuse_if_inherited() const;

  void initialize();
  [[nodiscard]] bool wants_taps(const Attached& attached);
  void show_taps(std::span<const Tap> taps);
  void announce(Finding finding);
  void complete_gradients(bool in_before_update);
  void before_update();
  void after_update();
  void deliver_row();
  void before_save();
  void save_if_requested();
  void shut_down(FirstError& errors);

  Context context_{*this};
  Phase phase_ = Phase::attaching;
  support::ProcessMark started_in_;
  bool callback_step_ = false;
  bool failed_ = false;
  bool shards_noticed_ = false;
  /// Findings that wait for the extensions to be initialized and the reporters to be open.
  std::vector<Finding> early_findings_;

  std::shared_ptr<Model> model_;
  Step step_;
  StopCondition stop_;
  ExtensionList extensions_;
  std::unique_ptr<Ranks> ranks_ = std::make_unique<Ranks>();
  StatisticsCache statistics_;
  ReporterThread reporters_;
  Checkpoints checkpoints_;
};

}  // namespace spotter::detail::training
