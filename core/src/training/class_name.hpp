#pragma once

#include <boost/core/demangle.hpp>
#include <string>
#include <typeinfo>

namespace spotter::detail::training {

/// A class's name without its namespaces, enclosing scopes and template arguments.
inline std::string class_name(const std::type_info& type) {
  std::string name;
  int depth = 0;
  for (const char letter : boost::core::demangle(type.name())) {
    if (letter == '<' || letter == '(' || letter == '[') ++depth;
    if (depth == 0) name += letter;
    if (letter == '>' || letter == ')' || letter == ']') --depth;
  }
  return name.substr(name.rfind(':') + 1);
}

}  // namespace spotter::detail::training
