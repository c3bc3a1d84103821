#pragma once

// The snapshot file is part of the core, beside the state that it holds.

#include <spotter/training/snapshot_file.hpp>
