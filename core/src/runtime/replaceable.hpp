#pragma once

#include <pthread.h>

#include <memory>
#include <mutex>
#include <utility>

namespace spotter::detail::runtime {

/// The one function of this type that the program has installed, if any. Safe from any thread and across fork().
template <class Function>
class Replaceable {
 public:
  /// Null if there is none. It stays valid even if another thread replaces it.
  static std::shared_ptr<const Function> get() {
    const std::lock_guard lock{mutex_};
    return current();
  }

  /// Returns the earlier one.
  static Function replace(Function function) {
    auto other = function ? std::make_shared<const Function>(std::move(function)) : nullptr;
    {
      const std::lock_guard lock{mutex_};
      current().swap(other);
    }
    return other ? *other : Function{};
  }

 private:
  static std::shared_ptr<const Function>& current() {
    static_cast<void>(fork_handlers_);  // A template's member is initialised only if something names it.
    // Never destroyed, since the destructors of static objects may need it.
    static auto* const function = new std::shared_ptr<const Function>;
    return *function;
  }

  static inline std::mutex mutex_;
  static inline const int fork_handlers_ =
      pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, [] { mutex_.unlock(); });
};

}  // namespace spotter::detail::runtime
