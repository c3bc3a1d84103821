#pragma once

// Spotter's own threads never take the GIL, so a thread that holds it may wait for them, as fork() does. What they have
// for Python waits in a queue.

#include "bindings.hpp"

namespace spotter::python {

/// Prints the waiting notices and returns the freed GPU memory. Needs the GIL.
void deliver_queued() noexcept;

/// Returns `call()`, which runs without the GIL.
template <class Call>
auto without_gil(Call call) {
  struct Delivery {
    ~Delivery() { deliver_queued(); }
  } const at_the_end;
  try {
    const nb::gil_scoped_release released;
    return call();
  } catch (const nb::python_error& error) {
    // Python empties the one that it is given, and the library may throw this one again.
    throw nb::python_error{error};
  }
}

/// A Python object that any thread may copy and drop.
using SharedObject = std::shared_ptr<const nb::object>;

inline SharedObject share(nb::object object) {
  return {new nb::object{std::move(object)}, [](nb::object* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

}  // namespace spotter::python
