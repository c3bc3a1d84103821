#pragma once

#include <fmt/format.h>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/training/context.hpp>
#include <string_view>

namespace spotter::detail::extensions {

/// The hyperparameter's value. Throws ArgumentError, on behalf of `reader`, if the model has none of that name.
inline double read_hyperparameter(const Context& context, std::string_view name, std::string_view reader) {
  const Hyperparameters all = context.hyperparameters();
  if (const auto found = all.find(name); found != all.end()) return found->second;

  std::string known;
  for (const auto& entry : all) known += (known.empty() ? "" : ", ") + in_quotes(entry.first);
  throw ArgumentError{fmt::format("{}: there is no hyperparameter {}. The model has {}.", reader, in_quotes(name),
                                  known.empty() ? "none: override Model::hyperparameters()" : known)};
}

}  // namespace spotter::detail::extensions
