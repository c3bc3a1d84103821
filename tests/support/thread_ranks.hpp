#pragma once

// Assert on what on_ranks() returns, since Catch2's macros are for one thread.

#include "runtime/thread_ranks.hpp"

namespace spotter::test {

using detail::runtime::on_ranks;  // NOLINT(misc-unused-using-decls): for those who include this
using Rank = detail::runtime::Rank;

}  // namespace spotter::test
