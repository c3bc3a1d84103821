#include "model.hpp"

namespace spotter::python {

PythonModel::PythonModel(const nb::object& source)
    : source_{share(source)},
      owners_{share(nb::list{})},
      tensor_class_{nb::object{source.attr("plain_classes")[0]}},
      parameter_class_{nb::object{source.attr("plain_classes")[1]}},
      fast_{tensor_class_} {}

std::optional<View> PythonModel::view(nb::handle tensor, nb::handle name) const {
  std::optional<TensorView> plain;
  if (tensor.type().is(tensor_class_) || tensor.type().is(parameter_class_)) plain = fast_.of(tensor);
  std::optional<View> found = plain ? View{std::move(*plain), nb::borrow(tensor)}
                                    : nb::cast<std::optional<View>>(source_->attr("view")(tensor, name));
  if (found) nb::borrow<nb::list>(*owners_).append(found->owner);
  return found;
}

std::vector<Parameter> PythonModel::parameters() const {
  if (parameters_) return *parameters_;
  const nb::gil_scoped_acquire gil;
  const auto grad_name = nb::steal(PyUnicode_InternFromString("grad"));
  const auto requires_grad_name = nb::steal(PyUnicode_InternFromString("requires_grad"));
  const nb::object found = source_->attr("parameters")();
  const nb::list entries = nb::cast<nb::list>(found[0]);
  const bool with_gradients = nb::cast<bool>(found[1]);
  const nb::object stepped = found[2];

  std::vector<Parameter> parameters;
  parameters.reserve(entries.size());
  for (const nb::handle item : entries) {
    const auto entry = nb::borrow<nb::tuple>(item);
    const nb::handle name = entry[0], tensor = entry[1], optimizer = entry[2];
    std::optional<View> data = view(tensor, name);
    if (!data) continue;
    Parameter& parameter = parameters.emplace_back();
    parameter.name = nb::cast<std::string>(name);
    parameter.data = std::move(data->tensor);
    parameter.sharded = data->placement.has_value();
    parameter.placement = data->placement;
    parameter.trained = !optimizer.is_none() && nb::getattr(tensor, requires_grad_name).is(Py_True);
    parameter.updated = PySet_Contains(stepped.ptr(), optimizer.ptr()) == 1;
    const nb::object grad = with_gradients ? nb::getattr(tensor, grad_name) : nb::none();
    std::optional<View> gradient = grad.is_none() ? std::nullopt : view(grad, name);
    if (!gradient) continue;
    if (gradient->placement.has_value() != parameter.sharded || gradient->tensor.shape() != parameter.data.shape()) {
      throw ArgumentError{"The gradient of " + in_quotes(parameter.name) +
                          " is sharded differently from its weight. Redistribute it, then call run.before_update()."};
    }
    parameter.grad = std::move(gradient->tensor);
  }
  return parameters_.emplace(std::move(parameters));
}

std::vector<StateTensor> PythonModel::optimizer_state() const {
  const nb::gil_scoped_acquire gil;
  std::vector<StateTensor> state;
  for (const nb::handle entry : source_->attr("optimizer_state")()) {
    const nb::object parameter = entry[0], name = entry[1], tensor = entry[2];
    if (const std::optional<View> values = view(tensor, parameter))
      state.push_back({nb::cast<std::string>(parameter), nb::cast<std::string>(name), values->tensor});
  }
  return state;
}

Stream PythonModel::stream() const {
  const nb::gil_scoped_acquire gil;
  const nb::object entry = source_->attr("first_parameter")();
  if (entry.is_none()) return {};
  const nb::object name = entry[0], tensor = entry[1];
  const std::optional<View> first = view(tensor, name);
  return first ? first->tensor.stream() : Stream{};
}

void PythonModel::forget() {
  parameters_.reset();
  nb::borrow<nb::list>(*owners_).clear();
}

}  // namespace spotter::python
