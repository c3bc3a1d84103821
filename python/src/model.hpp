#pragma once

#include <spotter/training/model.hpp>

#include "gil.hpp"
#include "tensors.hpp"

namespace spotter::python {

/// A model whose tensors are Python objects. `source` is a spotter.torch._model.Model.
class PythonModel final : public Model {
 public:
  explicit PythonModel(const nb::object& source);

  [[nodiscard]] std::vector<Parameter> parameters() const override;
  [[nodiscard]] std::vector<StateTensor> optimizer_state() const override;
  [[nodiscard]] Stream stream() const override;

  /// The weights are in the user's own checkpoint.
  void serialize(const Serializer& /*fields*/) override {}

  /// Absent for a tensor that cannot be read. The memory stays valid until forget(). Needs the GIL.
  [[nodiscard]] std::optional<TensorView> view(nb::handle tensor, nb::handle name) const;

  /// For when Python code can have replaced tensors. Needs the GIL.
  void forget();

 private:
  /// As view(), into a view that may be right already. It is left without an owner.
  bool update(View& view, nb::handle tensor, nb::handle name) const;
  void read_parameters() const;

  SharedObject source_, owners_;
  /// The classes whose memory is their value. They outlive the model.
  nb::handle tensor_class_, parameter_class_;
  FastViews fast_;
  mutable std::vector<Parameter> parameters_;
  /// Of each parameter's data and gradient. Their memory may be gone.
  mutable std::vector<std::pair<View, View>> latest_views_;
  mutable bool is_current_ = false;
};

}  // namespace spotter::python
