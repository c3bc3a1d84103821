#pragma once

#include <spotter/interop/libtorch.hpp>
