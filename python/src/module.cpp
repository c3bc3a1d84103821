#include <spotter/extensions/fail_on_non_number.hpp>
#include <spotter/runtime.hpp>

#include "bindings.hpp"

namespace spotter::python {
namespace {

/// As a class of spotter._messages. A message may hold a path that is not UTF-8.
void set_error(const char* kind, const std::exception& error) {
  const nb::object text = nb::bytes{error.what()}.attr("decode")("utf-8", "backslashreplace");
  PyErr_SetObject(nb::module_::import_("spotter._messages").attr(kind).ptr(), text.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ArgumentError& error) {
    set_error("ArgumentError", error);
  } catch (const FileError& error) {
    set_error("FileError", error);
  } catch (const DeviceError& error) {
    set_error("DeviceError", error);
  } catch (const NonNumberError& error) {
    set_error("NonNumberError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

}  // namespace
}  // namespace spotter::python

NB_MODULE(_core, module) {
  using namespace spotter::python;
  // A forked child never frees its parent's run.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = std::string{spotter::version()};
  bind_gil(module);
  bind_tensors(module);
  bind_context(module);
  bind_built_in(module);
  bind_run(module);
}
