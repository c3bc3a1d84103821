#pragma once

#include <array>
#include <chrono>
#include <set>
#include <spotter/statistics/engine.hpp>
#include <spotter/training/manager.hpp>

#include "training/keys.hpp"
#include "training/reporter_thread.hpp"

namespace spotter::detail {

/// Everything about one run. ExtensionManager is its face to the loop's owner, and Context its face to the rest.
class Run {
 public:
  Run(std::shared_ptr<Model> model, ManagerOptions options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  void attach(std::shared_ptr<Extension> extension, ExtensionOptions options);
  void attach(std::shared_ptr<Reporter> reporter);
  void distribute(std::shared_ptr<Communicator> ranks);

  void start();
  [[nodiscard]] bool running();
  void step(const std::function<void(Context&)>& body);
  void finish();

  [[nodiscard]] const Context& context() const { return context_; }

 private:
  friend class spotter::Context;
  using Clock = std::chrono::steady_clock;

  /// In the order in which a run passes through them; it repeats those from `between_steps` to `after_update`.
  enum class Phase : std::uint8_t {
    new_run,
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

  struct Attached {
    std::shared_ptr<Extension> extension;
    Trigger trigger;
    std::string name;
    int priority;
    bool call_before_training;
    std::optional<Trigger> record;
    bool takes_taps;
    bool first_rank_only;
    bool initialized = false;
  };

  struct Answer {
    Attribute attribute;
    StatisticsOptions options;
    Statistics statistics;
  };

  struct Receiver {
    std::function<void(SavedState)> receive;
    /// Empty for the whole run.
    std::function<void(const Serializer&)> object;
  };

  /// Starts a new moment, in which the tensors may differ from those of the last.
  void enter(Phase phase);
  void expect(bool right_time, std::string_view call, std::string_view rule) const;
  template <class Call>
  void call_each(Call call);
  /// For calls that the other ranks may not be making.
  void call_on_this_rank(const std::function<void(Extension&)>& call);

  void initialize();
  void read_clock();
  [[nodiscard]] bool wants_taps(const Attached& attached);
  void show_taps(std::span<const Tap> taps);
  void announce(const Finding& finding);
  void complete_gradients();
  void run_before_update();
  void run_after_update();
  void deliver_row();
  void serve_receivers();
  [[noreturn]] void fail(std::exception_ptr error);
  void shut_down(FirstError& errors);

  [[nodiscard]] SavedState save();
  void restore(SavedState& state);
  void serialize_attachments(const Serializer& root);

  // Each of these is a collective call, for a job of several ranks.
  void join_ranks();
  void share_state();
  void pool_progress();
  void pool_metrics();
  [[nodiscard]] bool on_any_rank(bool own) const;
  void agree_on_stopping();

  Context context_{*this};
  std::shared_ptr<Model> model_;
  std::optional<Interval> length_;
  std::optional<Trigger> stop_;
  std::vector<Attached> extensions_;
  std::set<std::string> extension_names_;
  std::set<std::string> reporter_names_;

  Phase phase_ = Phase::new_run;
  /// The extension being called, or null.
  Attached* caller_ = nullptr;
  Row row_;
  bool row_open_ = false;
  bool counted_examples_ = false;
  bool clock_read_ = false;
  bool update_skipped_ = false;
  bool stop_requested_ = false;
  bool stop_fired_ = false;
  bool resuming_ = false;
  bool restored_ = false;
  bool failed_ = false;
  Clock::time_point clock_start_;
  double earlier_time_ = 0;
  std::vector<Receiver> receivers_;

  /// Null in a job of one rank.
  std::shared_ptr<Communicator> ranks_;
  /// This rank's request, until the ranks have agreed on it.
  bool stop_wanted_ = false;
  /// What rank 0 resumed from, until the others have it.
  SavedState resumed_state_;
  std::int64_t own_examples_ = 0;
  bool progress_pooled_ = false;
  /// Inside call_on_this_rank().
  bool apart_ = false;
  /// The full keys of the numbers that the step itself reported.
  std::vector<std::string> step_keys_;

  KeyRegistry keys_;
  std::optional<StatisticsEngine> engine_;
  std::vector<Answer> answers_;
  /// The parameters that last had data, and a gradient.
  std::array<std::shared_ptr<const Axis>, 2> axes_;

  ReporterThread reporters_;
};

}  // namespace spotter::detail
