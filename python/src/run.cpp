// An ExtensionManager for a loop in Python.

#include <mutex>

#include "extension.hpp"
#include "model.hpp"
#include "options.hpp"

namespace spotter::python {
namespace {

/// `group` is a spotter.torch._ranks.Ranks, which exchanges memory of the host.
class PythonRanks final : public Communicator {
 public:
  explicit PythonRanks(const nb::object& group)
      : group_{share(group)}, rank_{nb::cast<int>(group.attr("rank"))}, size_{nb::cast<int>(group.attr("size"))} {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void all_reduce(const TensorView& values, Reduction reduction) override {
    on_host(values, [&](const nb::object& memory) {
      group_->attr("all_reduce")(memory, std::string{name_of(values.dtype())}, reduction == Reduction::max);
    });
  }

  void broadcast(const TensorView& values) override {
    on_host(values, [&](const nb::object& memory) { group_->attr("broadcast")(memory); });
  }

 private:
  /// Python works on a copy, since a process group may hold on to its tensors after a failure.
  template <class Exchange>
  static void on_host(const TensorView& values, Exchange exchange) {
    if (values.size() == 0) return;
    const TensorView host = values.to(Device::cpu());
    {
      const nb::gil_scoped_acquire gil;
      const nb::bytearray memory{host.data(), host.bytes()};
      exchange(memory);
      std::copy_n(memory.c_str(), host.bytes(), static_cast<char*>(host.data()));
    }
    if (!values.device().is_cpu()) values.copy_from(host);
  }

  SharedObject group_;
  int rank_, size_;
};

class Manager {
 public:
  explicit Manager(const nb::object& model) : model_{std::make_shared<PythonModel>(model)} {}

  void extend(const nb::object& what, std::optional<Trigger> trigger, std::optional<Trigger> record,
              const nb::dict& given) {
    ExtensionOptions options{.trigger = std::move(trigger), .record = std::move(record)};
    Options read{given};
    read("name", options.name);
    read("priority", options.priority);
    read("call_before_training", options.call_before_training);
    read("takes_taps", options.takes_taps);
    read("first_rank_only", options.first_rank_only);
    read("read_only", options.read_only);
    read.expect_no_more("option of extend()");
    const BuiltIn part = nb::isinstance<BuiltIn>(what)
                             ? nb::cast<BuiltIn>(what)
                             : BuiltIn{python_extension(nb::cast<nb::dict>(what), [this] { model_->forget(); })};
    part.reporter ? manager_.extend(part.reporter) : manager_.extend(part.extension, std::move(options));
    if (part.set_loss_scale) scaled_.push_back(part.set_loss_scale);
  }

  void distribute(const nb::object& group) {
    manager_.distribute(std::make_shared<PythonRanks>(group), {.observe_only = true});
  }

  void set_loss_scale(double scale) const {
    for (const auto& set : scaled_) set(scale);
  }

  void start() {
    call([&] { manager_.start(); });
  }

  /// Returns whether any extension wants the step's taps.
  bool begin_step() {
    return call([&] { return (step_ = &manager_.begin_step())->tapping(); });
  }

  void tap(const nb::str& name, nb::handle tensor, bool grad, const std::string& activation, int unit_dimension,
           double loss_scale) {
    using enum Activation;
    const auto kind = choose<Activation>("activation", activation,
                                         {{"other", other}, {"relu", relu}, {"tanh", tanh}, {"sigmoid", sigmoid}});
    const std::optional<TensorView> view = model_->view(tensor, name);
    if (!view) return;
    const auto label = nb::cast<std::string>(name);
    call([&] {
      if (std::exchange(reopen_, false)) step().reopen_gradients();
      step().tap(label, *view, {grad, kind, unit_dimension, loss_scale});
    });
  }

  /// Each call runs the extensions anew.
  bool before_update() {
    return call([&] {
      if (std::exchange(reopen_, true)) step().reopen_gradients();
      return step().before_update();
    });
  }

  void report(const std::string& key, nb::handle value, const nb::dict& options) {
    python::report(step(), key, value, options);
  }

  void end_step() {
    call([&] { close_step().end_step(); });
  }
  /// Does nothing if no step is open.
  void cancel_step() {
    if (step_ != nullptr) call([&] { close_step().cancel_step(); });
  }

  void finish() {
    cancel_step();
    call([&] { manager_.finish(); });
  }

  void fail(nb::handle exception) {
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
    const std::exception_ptr error = std::make_exception_ptr(nb::python_error{});
    call([&] { close_step().fail(error); });
  }

  /// The open step counts only if it has changed the weights.
  nb::dict save_state(bool count_open_step) {
    return state_to_python(call([&] {
      if (!count_open_step && std::exchange(reopen_, false)) step().reopen_gradients();
      if (count_open_step && !std::exchange(reopen_, true)) static_cast<void>(step().before_update());
      return manager_.save_state();
    }));
  }

  [[nodiscard]] bool stop_requested() const { return manager_.stop_requested(); }

 private:
  /// Autograd has a thread for each GPU, and they may all call at once.
  template <class Call>
  auto call(Call work) -> decltype(work()) {
    struct Forget {
      PythonModel& model;
      ~Forget() { model.forget(); }
    };
    std::unique_lock lock{mutex_, std::try_to_lock};
    if (!lock) without_gil([&] { lock.lock(); });
    const Forget at_the_end{*model_};
    return without_gil(work);
  }

  Context& step() const {
    if (step_ == nullptr) throw ArgumentError{"No step is open."};
    return *step_;
  }

  ExtensionManager& close_step() {
    step_ = nullptr;
    reopen_ = false;
    return manager_;
  }

  std::shared_ptr<PythonModel> model_;
  ExtensionManager manager_{std::shared_ptr<Model>{model_}};
  std::vector<std::function<void(double)>> scaled_;
  std::recursive_mutex mutex_;
  Context* step_ = nullptr;
  /// Whether the open step has had before_update() since its last tap.
  bool reopen_ = false;
};

}  // namespace

void bind_run(nb::module_& module) {
  nb::class_<Manager>(module, "Manager")
      .def(nb::init<const nb::object&>())
      .def("extend", &Manager::extend, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("distribute", &Manager::distribute)
      .def("set_loss_scale", &Manager::set_loss_scale)
      .def("start", &Manager::start)
      .def("begin_step", &Manager::begin_step)
      .def("tap", &Manager::tap)
      .def("before_update", &Manager::before_update)
      .def("report", &Manager::report)
      .def("end_step", &Manager::end_step)
      .def("cancel_step", &Manager::cancel_step)
      .def("finish", &Manager::finish)
      .def("fail", &Manager::fail)
      .def("save_state", &Manager::save_state)
      .def("stop_requested", &Manager::stop_requested);
}

}  // namespace spotter::python
