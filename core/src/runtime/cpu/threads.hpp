#pragma once

#include <cstdint>
#include <functional>

namespace spotter::detail::runtime {

/// The cores that this process may run on.
int available_cores();

/// Calls `task(index, worker)` for each index below `count`, in ascending order of starting, and returns when all are
/// done. Calls that overlap have different `worker`s, each below `workers`; the caller's own thread is worker 0.
/// Tasks run with denormals kept. If one throws, those that have not started are skipped, and the first exception is
/// rethrown once the others have returned.
void parallel_for(std::int64_t count, int workers, const std::function<void(std::int64_t index, int worker)>& task);

}  // namespace spotter::detail::runtime
