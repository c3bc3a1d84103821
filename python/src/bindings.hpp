#pragma once

// The private module spotter._core. The package's public names, with their types and docstrings, are Python code on top
// of it, and _core.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <spotter/runtime/text.hpp>

namespace spotter::python {

namespace nb = nanobind;

void bind_built_in(nb::module_& module);
void bind_context(nb::module_& module);
void bind_gil(nb::module_& module);
void bind_run(nb::module_& module);
void bind_tensors(nb::module_& module);

}  // namespace spotter::python
