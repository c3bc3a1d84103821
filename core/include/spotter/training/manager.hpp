#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <spotter/training/extension.hpp>
#include <spotter/training/reporter.hpp>

namespace spotter {

/// The length of a run, and of its epochs.
struct ManagerOptions {
  /// Examples in one epoch; 0 if the run has no epochs.
  std::int64_t epoch_size = 0;
  /// The planned length, for extensions that show or use it. The loop's owner still decides when to stop.
  std::optional<Interval> length{};
  /// Asked at the end of each step. Once it fires, running() is false.
  std::optional<Trigger> stop{};
};

/// Who keeps the replicas of a data-parallel job equal.
struct DistributeOptions {
  /// The program keeps its replicas equal by itself, as DDP and FSDP do. Spotter then neither broadcasts the first
  /// weights nor averages gradients. Metrics, decisions and statistics still span the ranks.
  bool observe_only = false;
};

/// Runs extensions and reporters around the steps of a loop that the caller owns.
class SPOTTER_API ExtensionManager {
 public:
  /// Shares the model with the caller. No extension is called before start().
  explicit ExtensionManager(std::shared_ptr<Model> model, ManagerOptions options = {});

  /// For a model whose copies are the same model, such as an nn::Sequential.
  template <std::derived_from<Model> M>
  requires detail::is_handle<M>
  explicit ExtensionManager(M model, ManagerOptions options = {})
      : ExtensionManager{std::make_shared<M>(std::move(model)), std::move(options)} {}

  /// For a model that is only a fixed list of tensors. A gradient that is absent now stays absent, so where there is a
  /// Model, give that and not its parameters().
  explicit ExtensionManager(std::vector<Parameter> parameters = {}, ManagerOptions options = {});

  /// The same from a braced list of parameters.
  explicit ExtensionManager(std::initializer_list<Parameter> parameters, ManagerOptions options)
      : ExtensionManager{std::vector<Parameter>(parameters), std::move(options)} {}

  /// Takes over the run. The source may then only be destroyed.
  ExtensionManager(ExtensionManager&&) noexcept;

  /// Finishes the run if finish() was not called, so that no row is lost; errors then go to standard error. If an
  /// exception is leaving the loop, the run ends as after an error. In a forked child it does nothing.
  ~ExtensionManager();

  /// Attaches an extension, before the first step, and returns the attached object.
  template <class E>
  requires std::derived_from<std::remove_cvref_t<E>, Extension> E& extend(E&& extension,
                                                                          ExtensionOptions options = {}) {
    auto owned = own(std::forward<E>(extension));
    extend(owned, std::move(options));
    return *owned;
  }
  /// Attaches an extension that the caller shares.
  void extend(std::shared_ptr<Extension> extension, ExtensionOptions options = {});
  /// Attaches a function, which is called as Extension::run() would be.
  void extend(std::function<void(Context&)> function, ExtensionOptions options = {});

  /// Attaches a reporter, before the first step, and returns the attached object.
  template <class R>
  requires std::derived_from<std::remove_cvref_t<R>, Reporter> R& extend(R&& reporter) {
    auto owned = own(std::forward<R>(reporter));
    extend(owned);
    return *owned;
  }
  /// Attaches a reporter that the caller shares.
  void extend(std::shared_ptr<Reporter> reporter);

  /// Before the first step: makes this run one rank of a data-parallel job. Every rank does the same, with the same
  /// model and extensions. A job of one rank changes nothing.
  void distribute(std::shared_ptr<Communicator> ranks, DistributeOptions options = {});

  /// Resumes if an extension says so, initializes the extensions and opens the reporters, unless that is done.
  /// running(), finish() and each step call it; call it first to learn from progress() where the run continues.
  void start();

  /// Whether another step is wanted: the length is not reached, the stop trigger has not fired, and nobody has asked
  /// for a stop.
  [[nodiscard]] bool running();

  /// Runs `body` as the next iteration, then the extensions that are due. If anything throws, the run is ended
  /// (on_error, reporters closed, finalize) and the first exception is rethrown.
  void step(const std::function<void(Context&)>& body);

  /// step() in two halves, for a loop driven by callbacks. The context is valid until end_step(). If a call on it
  /// throws, the run has ended as after an error in step(). So it has if begin_step(), finish() or the destructor
  /// finds a step still open.
  Context& begin_step();
  /// Runs the extensions that are due, and hands the step's row to the reporters.
  void end_step();

  /// Instead of end_step(), for a step that turned out not to be one, as when the loop ends after a forward pass. It
  /// leaves no row and is not counted.
  void cancel_step();

  /// The whole run's state, for a checkpoint of the caller's own and then Context::resume(). Every finished step's row
  /// is committed first. An open step counts if it has called before_update(). Blocks, but not for other ranks.
  [[nodiscard]] SavedState save_state();

  /// Ends the run as after an error in step(), for an exception of the caller's own, but does not rethrow it. Does
  /// nothing if the run has ended. Call it between begin_step() and end_step(), or between steps.
  void fail(std::exception_ptr error);

  /// Closes the reporters once they have every row, and finalizes the extensions. Blocks. Does nothing if the run
  /// has ended.
  void finish();

  /// How far the run has come. After start() on a resume, it is where the run continues.
  [[nodiscard]] const Progress& progress() const;

  /// Whether an extension has asked the loop to end.
  [[nodiscard]] bool stop_requested() const;

 private:
  template <class T>
  static auto own(T&& object) {
    static_assert(!std::is_lvalue_reference_v<T>,
                  "extend() would attach a copy. Give it std::move(object) and use what it returns, or a shared_ptr.");
    return std::make_shared<std::remove_cvref_t<T>>(std::forward<T>(object));
  }

  std::unique_ptr<detail::training::Loop> loop_;
};

}  // namespace spotter
