#pragma once

#include "diff/names.hpp"

namespace spotter::cli {

struct DiffOptions {
  /// 0 compares exactly.
  double rtol = 0;
  Renames renames{};
  std::vector<std::string> include{}, exclude{};
};

}  // namespace spotter::cli
