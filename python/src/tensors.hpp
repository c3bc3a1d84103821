#pragma once

#include <spotter/statistics.hpp>

#include "bindings.hpp"

namespace spotter::python {

/// A Python object's memory. The view itself owns nothing, so that any thread may drop it.
struct View {
  TensorView tensor{};
  nb::object owner{};
  /// Set for one rank's piece of a sharded tensor.
  std::optional<Placement> placement{};
};

/// Reads tensors of one class through DLPack's C exchange API, which costs a tenth of a call of __dlpack__.
class FastViews {
 public:
  explicit FastViews(nb::handle tensor_class);

  /// Makes `view` the tensor's. One that is so already is kept, since a new one asks the system about its pointer.
  /// Returns false if the class lacks that API, or the tensor has no plain memory.
  [[nodiscard]] bool update(TensorView& view, nb::handle tensor) const;

 private:
  struct Api;
  const Api* api_ = nullptr;
};

DType dtype_named(const std::string& name);
Statistic statistic_named(const std::string& name);
Interpolation interpolation_named(const std::string& name);

/// From a float or a View.
Value value_from(nb::handle object);

/// {statistic: Value}, after waiting for them.
nb::dict columns_of(const Statistics& results);

}  // namespace spotter::python
