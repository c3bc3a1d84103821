// Python's arrays as TensorViews, and Values as arrays.

#include "tensors.hpp"

#include <spotter/interop/dlpack.hpp>

#include "gil.hpp"
#include "options.hpp"

namespace spotter::python {

// These two layouts are DLPack 1's, spelled out because the build may have the header of an earlier version.
struct FastViews::Api {
  std::uint32_t major, minor;
  const void* earlier_version;
  std::array<const void*, 3> managed_tensor_functions;
  int (*describe)(void* object, DLTensor* tensor);
  int (*current_stream)(DLDeviceType type, std::int32_t index, void** stream);
};

namespace {

struct VersionedTensor {
  std::uint32_t major, minor;
  const void *context, *deleter;
  std::uint64_t flags;
  DLTensor tensor;
};

template <class Enum>
Enum enumerator_named(const std::string& name, Enum last, const std::string& kind) {
  std::string known;
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    const std::string_view candidate = name_of(static_cast<Enum>(number));
    if (candidate == name) return static_cast<Enum>(number);
    known.append(number > 0 ? ", " : "").append(candidate);
  }
  throw ArgumentError{"There is no " + kind + " " + in_quotes(name) + ". Pass one of " + known + "."};
}

Shape shape_from(const std::vector<std::int64_t>& extents) { return Shape{std::span{extents}}; }

// NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives addresses as integers
void* pointer_from(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

/// `gpu` is -1 for the CPU.
View view_at(std::uintptr_t address, const std::string& dtype, const std::vector<std::int64_t>& shape,
             const std::vector<std::int64_t>& strides, int gpu, std::uintptr_t stream, nb::object owner) {
  return {{pointer_from(address),
           dtype_named(dtype),
           shape_from(shape),
           gpu < 0 ? Stream{} : Stream::wrap(Device::cuda(gpu), pointer_from(stream)),
           {shape_from(strides)}},
          std::move(owner)};
}

/// The capsule stays unconsumed, so its own destructor returns the memory.
View view_of_capsule(nb::object capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    const auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
    return {from_dlpack(managed->dl_tensor), std::move(capsule)};
  }
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto* const managed =
        static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (managed->major == 1) return {from_dlpack(managed->tensor), std::move(capsule)};
  }
  throw nb::type_error("__dlpack__() must return an unused capsule of DLPack 0 or 1.");
}

bool is_view_of(const TensorView& view, const DLTensor& tensor, const void* stream) {
  const DLDevice place = tensor.device;
  const auto same = [&](const Shape& ours, const std::int64_t* theirs) {
    return theirs != nullptr && std::ranges::equal(ours, std::span{theirs, static_cast<std::size_t>(tensor.ndim)});
  };
  return view.data() == tensor.data && tensor.byte_offset == 0 && view.stream().native_handle() == stream &&
         (view.device().is_cpu() ? place.device_type == kDLCPU
                                 : place.device_type == kDLCUDA && place.device_id == view.device().index()) &&
         view.dtype() == detail::interop::dtype_from(tensor.dtype) && same(view.shape(), tensor.shape) &&
         same(view.strides(), tensor.strides);
}

nb::bytes bytes_of(const Value& value) {
  const std::vector<double> numbers = without_gil([&] { return value.to_host(); });
  return nb::bytes{numbers.data(), numbers.size() * sizeof(double)};
}

nb::dict compute(StatisticsEngine& engine, const std::vector<const View*>& views, const nb::dict& given) {
  std::vector<TensorView> tensors;
  tensors.reserve(views.size());
  for (const View* view : views) tensors.push_back(view->tensor);
  const StatisticsOptions options = statistics_options(given);
  return columns_of(without_gil([&] { return engine.compute(tensors, options); }));
}

}  // namespace

FastViews::FastViews(nb::handle tensor_class) {
  const nb::object capsule = nb::getattr(tensor_class, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
  const auto* const api = static_cast<const Api*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api->major == 1 && api->describe != nullptr) api_ = api;
}

bool FastViews::update(TensorView& view, nb::handle tensor) const {
  if (api_ == nullptr) return false;
  DLTensor described{};
  const DLDevice& place = described.device;
  void* stream = nullptr;
  if (api_->describe(tensor.ptr(), &described) != 0 ||
      (place.device_type == kDLCUDA && api_->current_stream(kDLCUDA, place.device_id, &stream) != 0)) {
    PyErr_Clear();
    return false;
  }
  try {
    if (is_view_of(view, described, stream)) return true;
    view = place.device_type == kDLCUDA ? from_dlpack(described, Stream::wrap(Device::cuda(place.device_id), stream))
                                        : from_dlpack(described);
    return true;
  } catch (const ArgumentError&) {
    return false;
  }
}

DType dtype_named(const std::string& name) { return enumerator_named(name, DType::uint64, "dtype"); }

Statistic statistic_named(const std::string& name) {
  return enumerator_named(name, Statistic::fingerprint, "statistic");
}

Interpolation interpolation_named(const std::string& name) {
  using enum Interpolation;
  return choose<Interpolation>(
      "interpolation", name,
      {{"linear", linear}, {"lower", lower}, {"higher", higher}, {"nearest", nearest}, {"midpoint", midpoint}});
}

Value value_from(nb::handle object) {
  if (!nb::isinstance<View>(object)) return nb::cast<double>(object);
  const TensorView& tensor = nb::cast<const View&>(object).tensor;
  return without_gil([&] { return Value{tensor}; });
}

nb::dict columns_of(const Statistics& results) {
  nb::dict columns;
  for (const Statistic statistic : results.options().statistics)
    columns[std::string{name_of(statistic)}.c_str()] = results[statistic];
  return columns;
}

void bind_tensors(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def_static("at", view_at)
      .def_static("of_capsule", view_of_capsule)
      .def("place", [](View& view, const std::vector<std::int64_t>& whole, const std::vector<std::int64_t>& start) {
        view.placement = Placement{shape_from(whole), shape_from(start)};
      });

  nb::class_<Value>(module, "Value")
      .def("shape", [](const Value& value) { return std::vector(value.shape().begin(), value.shape().end()); })
      .def("labels",
           [](const Value& value) {
             return value.axes().empty() ? std::vector<std::string>{} : value.axes()[0]->labels;
           })
      .def("is_whole", [](const Value& value) { return value.dtype() >= DType::int8; })
      .def("float64", bytes_of);

  nb::class_<StatisticsEngine>(module, "Engine").def(nb::init<>()).def("compute", compute);
}

}  // namespace spotter::python
