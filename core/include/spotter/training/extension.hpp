#pragma once

#include <exception>
#include <optional>
#include <span>
#include <spotter/training/context.hpp>
#include <spotter/training/trigger.hpp>
#include <string>

namespace spotter {

/// Within a step, higher priorities run first, and ties in the order of registration.
namespace priority {
inline constexpr int writer = 300;  ///< Reports values.
inline constexpr int editor = 200;  ///< Derives values from those reported.
inline constexpr int reader = 100;  ///< Only looks at them. The default.
}  // namespace priority

/// How an extension is attached. What is given to `extend` overrides the extension's own defaults().
struct ExtensionOptions {
  /// By default every iteration.
  std::optional<Trigger> trigger{};
  /// The start of its keys; by default the class name. A name that is taken gets a suffix: "_1", "_2" and so on.
  std::optional<std::string> name{};
  /// Higher ones run first within a step. By default priority::reader.
  std::optional<int> priority{};
  /// Also run once before the first step of a new run, at iteration 0.
  std::optional<bool> call_before_training{};
  /// Reporters get the values under its name only in the steps where this fires too. Extensions still see them all.
  std::optional<Trigger> record{};
  /// Whether on_taps() is called, in the steps where the trigger can fire.
  std::optional<bool> takes_taps{};
  /// In a job of several ranks, leave it out on all but rank 0.
  std::optional<bool> first_rank_only{};
  /// A promise that it changes no parameter or gradient, so that it can share results of Context::statistics.
  std::optional<bool> read_only{};
};

/// Work done beside training. No two calls overlap, and all but on_taps() are made on the training thread.
class SPOTTER_API Extension {
 public:
  virtual ~Extension() = default;

  /// How this extension is attached unless `extend` is told otherwise, such as its name and its trigger.
  [[nodiscard]] virtual ExtensionOptions defaults() const { return {}; }

  /// Called before any extension's initialize(). It is the place for Context::resume.
  virtual void prepare(Context& /*context*/) {}

  /// Called once before the first step; on a resume, after the saved state is back. What it reports goes into a row
  /// for iteration 0, which a resumed run already has.
  virtual void initialize(Context& /*context*/) {}

  /// Called during a step with outputs or gradients of layers, which are valid only in this call. See `takes_taps`.
  /// LibTorch's gradients come from the thread of its backward pass.
  virtual void on_taps(Context& /*context*/, std::span<const Tap> /*taps*/) {}

  /// Called from Context::before_update(), whatever the trigger: the gradients are complete, and the weights not yet
  /// changed. A loop of the user's own may never call that. After Context::reopen_gradients() it comes again in the
  /// same step, and the last call counts.
  virtual void before_update(Context& /*context*/) {}

  /// Called after the update in each step where the trigger fires.
  virtual void run(Context& context) = 0;

  /// Called for each finding that is reported on this rank.
  virtual void on_finding(Context& /*context*/, const Finding& /*finding*/) {}

  /// Called when the state of the run, or of one object, is about to be saved, and the reporters can still take
  /// findings.
  virtual void before_save(Context& /*context*/) {}

  /// Called after the last step of a run that ends without an error, before any extension's finalize().
  virtual void on_stop(Context& /*context*/) {}

  /// Called when an exception ends the run, before finalize(). What this throws does not replace that exception.
  virtual void on_error(Context& /*context*/, std::exception_ptr /*error*/) {}

  /// Called once at the end, also after an error, if initialize() succeeded. The reporters are closed by then.
  virtual void finalize(Context& /*context*/) {}

  /// Names whatever a resumed run needs in order to equal an unbroken one.
  virtual void serialize(const Serializer& /*fields*/) {}
};

}  // namespace spotter
