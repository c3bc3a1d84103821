// Extensions that are written in Python, and the Context that they get.

#include "extension.hpp"

#include "options.hpp"

namespace spotter::python {
namespace {

/// Python may keep it after the call that it was made for, when it refuses every use.
struct ContextHandle {
  Context* context;

  Context* operator->() const {
    if (context == nullptr) throw ArgumentError{"A Context is valid only during the call that it was passed to."};
    return context;
  }
};

template <class... Arguments>
nb::object call_with(nb::handle function, Context& context, Arguments&&... arguments) {
  struct Loan {
    nb::object handle;
    ~Loan() { nb::inst_ptr<ContextHandle>(handle)->context = nullptr; }
  } const loan{nb::cast(ContextHandle{&context})};
  return function(loan.handle, std::forward<Arguments>(arguments)...);
}

nb::object exception_object(const std::exception_ptr& error) {
  try {
    nb::cpp_function([&] { without_gil([&] { std::rethrow_exception(error); }); })();
  } catch (const nb::python_error& translated) {
    return nb::borrow(translated.value());
  }
  return nb::none();
}

class PythonExtension final : public Extension {
 public:
  PythonExtension(const nb::dict& hooks, std::function<void()> after_call) : after_call_{std::move(after_call)} {
    for (const auto [name, function] : hooks) hooks_.emplace(nb::cast<std::string>(name), share(nb::borrow(function)));
  }

  void prepare(Context& context) override { call("prepare", context); }
  void initialize(Context& context) override { call("initialize", context); }
  void on_taps(Context& context, std::span<const Tap> taps) override {
    // Python has the tensor already: it gives the taps one at a time.
    if (!taps.empty()) call("on_taps", context);
  }
  void before_update(Context& context) override { call("before_update", context); }
  void run(Context& context) override { call("run", context); }
  void before_save(Context& context) override { call("before_save", context); }
  void on_stop(Context& context) override { call("on_stop", context); }
  void finalize(Context& context) override { call("finalize", context); }

  void on_finding(Context& context, const Finding& found) override {
    call("on_finding", context, found.rule, found.tensor, found.iteration, found.evidence, found.advice,
         found.found_at);
  }

  void on_error(Context& context, std::exception_ptr error) override {
    with_hook("on_error", [&](nb::handle hook) { call_with(hook, context, exception_object(error)); });
  }

  void serialize(const Serializer& fields) override {
    std::string json;
    if (fields.saving()) with_hook("state_dict", [&](nb::handle hook) { json = nb::cast<std::string>(hook()); });
    if (fields.saving() ? json.empty() : !fields.contains("json")) return;
    fields("json", json);
    if (fields.loading()) with_hook("load_state_dict", [&](nb::handle hook) { hook(json); });
  }

 private:
  template <class Use>
  void with_hook(std::string_view name, Use use) const {
    const auto hook = hooks_.find(name);
    if (hook == hooks_.end()) return;
    const nb::gil_scoped_acquire gil;
    use(*hook->second);
    after_call_();
  }

  template <class... Arguments>
  void call(std::string_view name, Context& context, const Arguments&... arguments) const {
    with_hook(name, [&](nb::handle hook) { call_with(hook, context, arguments...); });
  }

  std::map<std::string, SharedObject, std::less<>> hooks_;
  std::function<void()> after_call_;
};

Value labelled_row(nb::handle numbers, std::vector<std::string> labels) {
  std::vector<Value> cells;
  for (const nb::handle number : numbers) {
    if (cells.emplace_back(value_from(number)).size() != 1)
      throw ArgumentError{"report: a table takes single numbers."};
  }
  const Shape shape{std::ssize(cells)};
  const auto collect = [](auto sources, auto row) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = sources[i][0];
  };
  return Value::derive(std::move(cells), shape, DType::float64, collect)
      .with_axes({std::make_shared<const Axis>(Axis{"name", std::move(labels)})});
}

nb::tuple to_python(const Progress& progress) { return nb::make_tuple(progress.iteration, progress.elapsed_time); }

}  // namespace

std::shared_ptr<Extension> python_extension(const nb::dict& hooks, std::function<void()> after_call) {
  return std::make_shared<PythonExtension>(hooks, std::move(after_call));
}

Trigger python_trigger(nb::object predicate) {
  return when([predicate = share(std::move(predicate))](const Context& context) {
    const nb::gil_scoped_acquire gil;
    return static_cast<bool>(nb::bool_{call_with(*predicate, const_cast<Context&>(context))});
  });
}

void report(Context& context, const std::string& key, nb::handle value, const nb::dict& options) {
  ReportOptions settings;
  std::optional<std::vector<std::string>> labels;
  Options read{options};
  read("weight", settings.weight);
  read("constant", settings.constant);
  read("accumulate", settings.accumulate);
  read("labels", labels);
  Value converted = labels ? labelled_row(value, std::move(*labels)) : value_from(value);
  without_gil([&] { context.report(key, std::move(converted), settings); });
}

nb::dict state_to_python(const SavedState& state) {
  nb::dict result;
  for (const auto& [key, saved] : state) {
    if (const auto* const text = std::get_if<std::string>(&saved)) {
      result[key.c_str()] = nb::make_tuple("text", nb::list{}, nb::bytes{text->data(), text->size()});
      continue;
    }
    const auto& tensor = std::get<Tensor>(saved);
    result[key.c_str()] =
        nb::make_tuple(std::string{name_of(tensor.dtype())}, std::vector(tensor.shape().begin(), tensor.shape().end()),
                       nb::bytes{tensor.data(), tensor.bytes()});
  }
  return result;
}

SavedState state_from_python(const nb::dict& state) {
  SavedState result;
  for (const auto [name, saved] : state) {
    const auto key = nb::cast<std::string>(name);
    const auto dtype = nb::cast<std::string>(saved[0]);
    const auto bytes = nb::cast<nb::bytes>(saved[2]);
    if (dtype == "text") {
      result.emplace(key, std::string{bytes.c_str(), bytes.size()});
      continue;
    }
    const auto extents = nb::cast<std::vector<std::int64_t>>(saved[1]);
    const Shape shape{std::span{extents}};
    const std::size_t element = size_of(dtype_named(dtype));
    if (bytes.size() % element != 0 || std::cmp_not_equal(bytes.size() / element, shape.elements()))
      throw ArgumentError{"load_state_dict: the field " + in_quotes(key) + " is damaged."};
    const Tensor tensor = Tensor::empty(shape, dtype_named(dtype));
    std::copy_n(bytes.c_str(), bytes.size(), static_cast<char*>(tensor.data()));
    result.emplace(key, tensor);
  }
  return result;
}

void bind_context(nb::module_& module) {
  using Handle = const ContextHandle&;
  nb::class_<ContextHandle>(module, "Context")
      .def("progress", [](Handle context) { return to_python(context->progress()); })
      .def("previous", [](Handle context) { return to_python(context->previous()); })
      .def("job",
           [](Handle context) {
             return std::pair{context->job().index, context->job().count};
           })
      .def("due", [](Handle context) { return context->due(); })
      .def("skip_update", [](Handle context) { context->skip_update(); })
      .def("request_stop", [](Handle context) { context->request_stop(); })
      .def("stop_requested", [](Handle context) { return context->stop_requested(); })
      .def("resuming", [](Handle context) { return context->resuming(); })
      .def("run_id", [](Handle context) { return context->run_id(); })
      .def("observation",
           [](Handle context) {
             nb::dict values;
             for (const auto& entry : context->observation()) values[entry.key.c_str()] = nb::cast(Value{entry.value});
             return values;
           })
      .def("report", [](Handle context, const std::string& key, nb::handle value,
                        const nb::dict& options) { report(*context.operator->(), key, value, options); })
      .def("report_finding",
           [](Handle context, std::string rule, std::string tensor, std::int64_t iteration, std::string evidence,
              std::string advice, std::int64_t found_at) {
             const Finding finding{std::move(rule),     std::move(tensor), iteration,
                                   std::move(evidence), std::move(advice), found_at};
             without_gil([&] { context->report(finding); });
           })
      .def("statistics",
           [](Handle context, bool of_gradients, const nb::dict& given) {
             const StatisticsOptions options = statistics_options(given);
             const Attribute attribute = of_gradients ? Attribute::grad : Attribute::data;
             return columns_of(without_gil([&] { return context->statistics(attribute, options); }));
           })
      .def("resume", [](Handle context, const nb::dict& state) {
        SavedState saved = state_from_python(state);
        without_gil([&] { context->resume(std::move(saved)); });
      });
}

}  // namespace spotter::python
