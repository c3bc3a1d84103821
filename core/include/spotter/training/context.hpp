#pragma once

#include <functional>
#include <optional>
#include <spotter/runtime/communicator.hpp>
#include <spotter/statistics/results.hpp>
#include <spotter/training/finding.hpp>
#include <spotter/training/model.hpp>
#include <spotter/training/observation.hpp>
#include <spotter/training/progress.hpp>
#include <string_view>
#include <vector>

namespace spotter {

namespace detail::training {
class Loop;
}

/// Which tensor of a parameter is meant.
enum class Attribute : std::uint8_t { data, grad };

/// What a step, an extension or a trigger can see and do. It is valid during the call that it was passed to, on that
/// call's thread. In a job of one rank, nothing here waits for a GPU.
class SPOTTER_API Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// With the current step counted.
  [[nodiscard]] const Progress& progress() const;

  /// Before the current step.
  [[nodiscard]] const Progress& previous() const;

  /// The planned length of the run, where it is known.
  [[nodiscard]] std::optional<Interval> length() const;

  /// Asked of the model afresh at each call.
  [[nodiscard]] std::vector<Parameter> parameters() const;

  /// See Model::optimizer_state().
  [[nodiscard]] std::vector<StateTensor> optimizer_state() const;

  /// See Model::hyperparameters().
  [[nodiscard]] Hyperparameters hyperparameters() const;

  /// Takes effect at the next update. Throws ArgumentError for a name that hyperparameters() lacks.
  void set_hyperparameter(std::string_view name, double value);

  /// The model's layers, from Model::outline(). Empty if it describes none.
  [[nodiscard]] std::vector<LayerOutline> outline() const;

  /// The stream of the training work.
  [[nodiscard]] Stream stream() const;

  /// The job's ranks. It is a job of one for an extension that runs only on the first rank, in on_finding() and
  /// before_save(), and after an error.
  [[nodiscard]] Communicator& communicator() const;

  /// This process's rank and the number of ranks, also where communicator() is a job of one.
  [[nodiscard]] Part job() const;

  /// What this step has reported so far.
  [[nodiscard]] const Observation& observation() const;

  /// Adds a value to this step's row. An extension's keys go under its name, and a step's under "main" unless they
  /// have a slash; a leading slash makes a key absolute. Throws ArgumentError for a key that a report cannot hold,
  /// and where no row is open: in prepare(), before_save(), on_stop() and finalize().
  void report(std::string_view key, Value value, ReportOptions options = {});

  /// Gives a finding to this rank's extensions and reporters. One that comes before they are all ready is held until
  /// then. Throws ArgumentError in finalize(), where the reporters are closed.
  void report(const Finding& finding);

  /// For the step: whether any extension wants its taps. Count the examples first if a trigger counts epochs.
  [[nodiscard]] bool tapping() const;

  /// For the step: shows a layer's output or its gradient to the extensions that want it, which queue their work on the
  /// tensor's stream at once. It does nothing unless tapping().
  void tap(std::string_view name, const TensorView& tensor, TapOptions options = {});

  /// Statistics of every parameter's data or gradient, labelled by name, in one batch. Parameters without a gradient
  /// are left out. `read_only` extensions with equal options share one result until the tensors can have changed.
  /// For an extension it is a collective call over communicator(). Sharded parameters need every rank: a
  /// `first_rank_only` extension gets an ArgumentError, and any other call on one rank that rank's piece and a notice.
  [[nodiscard]] Statistics statistics(Attribute attribute, const StatisticsOptions& options = {});
  /// The same with default options, as in `statistics(Attribute::grad, {Statistic::l2})`.
  [[nodiscard]] Statistics statistics(Attribute attribute, std::initializer_list<Statistic> statistics);

  /// For the step: adds to the examples used so far. Call it before before_update(). A step that never calls it
  /// counts as one example. Each rank counts its own, and from before_update() on, progress() has those of all.
  void count_examples(std::int64_t count);

  /// For the step: marks the moment when the gradients are complete and not yet clipped or decayed, and runs each
  /// extension's before_update(). False means that one of them skipped the update. Further calls in the same step
  /// only repeat the answer. With several ranks, it first averages the gradients, unless the run only observes; a
  /// step that never calls it does so itself.
  [[nodiscard]] bool before_update();

  /// For a step that learns only after before_update() that more micro-batches follow. Taps count again, and the next
  /// before_update() runs the extensions' again and gives a new answer.
  void reopen_gradients();

  /// For an extension's before_update(): leaves the weights as they are in this step.
  void skip_update();

  /// For an extension's before_update(): whether its trigger can fire at the end of this step.
  [[nodiscard]] bool due() const;

  /// Ends the run after this step.
  void request_stop();

  /// Whether request_stop() was called. A run that reaches its length or its stop trigger does not count. With
  /// several ranks it turns true on all of them, at the end of the step.
  [[nodiscard]] bool stop_requested() const;

  /// Hands the whole run's state to `receiver` at the end of this step, once every extension has run and every
  /// reporter has committed the step's row. on_stop() and on_error() may ask too. Saving waits for the GPU.
  /// With `object`, the state is only the fields that it names.
  void save_state(std::function<void(SavedState)> receiver, std::function<void(const Serializer&)> object = {});

  /// For an extension's prepare(): continues the run that save_state() gave `state`. An empty state restarts a run
  /// that saved none. Throws ArgumentError, with nothing changed, if the state does not fit.
  void resume(SavedState state);

  /// Whether resume() was called, so that existing output is this run's own.
  [[nodiscard]] bool resuming() const;

  /// Random text that marks the run's report, snapshots and logs. A resume keeps it, and from initialize() on all ranks
  /// have the same. It is empty in a run that resumes from a state without one.
  [[nodiscard]] const std::string& run_id() const;

 private:
  friend class detail::training::Loop;

  explicit Context(detail::training::Loop& loop) : loop_{&loop} {}

  detail::training::Loop* loop_;
};

}  // namespace spotter
