#include "model.hpp"

namespace spotter::python {

PythonModel::PythonModel(const nb::object& source)
    : source_{share(source)},
      owners_{share(nb::list{})},
      tensor_class_{nb::object{source.attr("plain_classes")[0]}},
      parameter_class_{nb::object{source.attr("plain_classes")[1]}},
      fast_{tensor_class_} {}

bool PythonModel::update(View& view, nb::handle tensor, nb::handle name) const {
  const bool is_plain = tensor.type().is(tensor_class_) || tensor.type().is(parameter_class_);
  if (is_plain && fast_.update(view.tensor, tensor)) {
    view.placement.reset();
    nb::borrow<nb::list>(*owners_).append(tensor);
    return true;
  }
  auto found = nb::cast<std::optional<View>>(source_->attr("view")(tensor, name));
  if (!found) return false;
  nb::borrow<nb::list>(*owners_).append(std::exchange(found->owner, {}));
  view = std::move(*found);
  return true;
}

std::optional<TensorView> PythonModel::view(nb::handle tensor, nb::handle name) const {
  View found;
  return update(found, tensor, name) ? std::optional{std::move(found.tensor)} : std::nullopt;
}

std::vector<Parameter> PythonModel::parameters() const {
  if (!is_current_) read_parameters();
  return parameters_;
}

void PythonModel::read_parameters() const {
  const nb::gil_scoped_acquire gil;
  const auto grad_name = nb::steal(PyUnicode_InternFromString("grad"));
  const auto requires_grad_name = nb::steal(PyUnicode_InternFromString("requires_grad"));
  const nb::object found = source_->attr("parameters")();
  const nb::list entries = nb::cast<nb::list>(found[0]);
  const nb::object with_gradients = found[1];
  const nb::object stepped = found[2];

  parameters_.resize(entries.size());
  latest_views_.resize(entries.size());
  auto parameter = parameters_.begin();
  for (auto views = latest_views_.begin(); const nb::handle item : entries) {
    auto& [data, gradient] = *views++;
    const auto entry = nb::borrow<nb::tuple>(item);
    const nb::handle name = entry[0], tensor = entry[1], optimizer = entry[2];
    if (!update(data, tensor, name)) continue;
    parameter->name = nb::cast<std::string_view>(name);
    parameter->data = data.tensor;
    parameter->sharded = data.placement.has_value();
    parameter->placement = data.placement;
    parameter->trained = !optimizer.is_none() && nb::getattr(tensor, requires_grad_name).is(Py_True);
    parameter->updated = PySet_Contains(stepped.ptr(), optimizer.ptr()) == 1;
    parameter->grad.reset();
    // No zero_grad() clears the gradient of a parameter that no optimizer has, so it is the sum over all steps.
    const bool is_read = PySet_Contains(with_gradients.ptr(), optimizer.ptr()) == 1;
    const nb::object grad = is_read ? nb::getattr(tensor, grad_name) : nb::none();
    if (!grad.is_none() && update(gradient, grad, name)) {
      if (gradient.placement.has_value() != parameter->sharded || gradient.tensor.shape() != data.tensor.shape()) {
        throw ArgumentError{"The gradient of " + in_quotes(parameter->name) +
                            " is sharded differently from its weight. Redistribute it, then call run.before_update()."};
      }
      parameter->grad = gradient.tensor;
    }
    ++parameter;
  }
  parameters_.erase(parameter, parameters_.end());
  is_current_ = true;
}

std::vector<StateTensor> PythonModel::optimizer_state() const {
  const nb::gil_scoped_acquire gil;
  std::vector<StateTensor> state;
  for (const nb::handle entry : source_->attr("optimizer_state")()) {
    const nb::object parameter = entry[0], name = entry[1], tensor = entry[2];
    if (const std::optional<TensorView> values = view(tensor, parameter))
      state.push_back({nb::cast<std::string>(parameter), nb::cast<std::string>(name), *values});
  }
  return state;
}

Stream PythonModel::stream() const {
  const nb::gil_scoped_acquire gil;
  const nb::object entry = source_->attr("first_parameter")();
  if (entry.is_none()) return {};
  const nb::object name = entry[0], tensor = entry[1];
  const std::optional<TensorView> first = view(tensor, name);
  return first ? first->stream() : Stream{};
}

void PythonModel::forget() {
  is_current_ = false;
  nb::borrow<nb::list>(*owners_).clear();
}

}  // namespace spotter::python
