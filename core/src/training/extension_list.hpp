#pragma once

#include <algorithm>
#include <spotter/training/extension.hpp>

#include "training/class_name.hpp"
#include "training/keys.hpp"

namespace spotter::detail::training {

/// An extension, with the defaults of its options filled in.
struct Attached {
  std::shared_ptr<Extension> extension;
  Trigger trigger;
  std::string name;
  int priority;
  bool call_before_training;
  std::optional<Trigger> record;
  bool takes_taps;
  bool first_rank_only;
  bool read_only;
  bool initialized = false;
};

/// Keeps the extensions in the order of their calls, gives each a unique name, and knows which one is being called.
class ExtensionList {
 public:
  void add(std::shared_ptr<Extension> extension, ExtensionOptions options) {
    const Extension& object = *extension;
    const ExtensionOptions defaults = object.defaults();
    Attached attached{
        extension,
        options.trigger ? std::move(*options.trigger) : defaults.trigger.value_or(every(iterations(1))),
        claim_name(names_, options.name.value_or(defaults.name.value_or(class_name(typeid(object))))),
        options.priority.value_or(defaults.priority.value_or(priority::reader)),
        options.call_before_training.value_or(defaults.call_before_training.value_or(false)),
        options.record ? options.record : defaults.record,
        options.takes_taps.value_or(defaults.takes_taps.value_or(false)),
        options.first_rank_only.value_or(defaults.first_rank_only.value_or(false)),
        options.read_only.value_or(defaults.read_only.value_or(false)),
    };
    const auto place = std::ranges::upper_bound(active_, attached.priority, std::greater{}, &Attached::priority);
    active_.insert(place, std::move(attached));
    owned_.push_back(std::move(extension));
  }

  void disable_first_rank_only() { std::erase_if(active_, std::mem_fn(&Attached::first_rank_only)); }

  [[nodiscard]] std::span<Attached> all() { return active_; }

  /// The extension being called, or null.
  [[nodiscard]] const Attached* caller() const { return calling_.caller; }

  /// Whether the other ranks may not be making the current call.
  [[nodiscard]] bool rank_local_call() const {
    return calling_.rank_local || (caller() != nullptr && caller()->first_rank_only);
  }

  /// Goes up wherever tensors can have changed: before each round of calls, and after each that is not read-only.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// Calls `call(attached)` for each extension, with caller() set. Calls may nest, as when a hook reports a finding.
  template <class Call>
  void call_each(Call call, bool rank_local = false) {
    const RestoreOnExit outer{calling_, calling_};
    calling_.rank_local |= rank_local;
    ++version_;
    for (Attached& attached : active_) {
      calling_.caller = &attached;
      call(attached);
      version_ += attached.read_only ? 0 : 1;
    }
  }

  /// Calls `call(extension)` for those whose initialize() succeeded.
  template <class Call>
  void call_initialized(Call call, bool rank_local = false) {
    call_each(
        [&](Attached& attached) {
          if (attached.initialized) call(*attached.extension);
        },
        rank_local);
  }

 private:
  struct Calling {
    const Attached* caller = nullptr;
    bool rank_local = false;
  };

  struct RestoreOnExit {
    Calling& variable;
    Calling value;
    ~RestoreOnExit() { variable = value; }
  };

  std::vector<Attached> active_;
  /// Includes the disabled ones, since extend() has returned references to them.
  std::vector<std::shared_ptr<Extension>> owned_;
  std::set<std::string> names_;
  Calling calling_;
  std::uint64_t version_ = 0;
};

}  // namespace spotter::detail::training
