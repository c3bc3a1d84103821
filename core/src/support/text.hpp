#pragma once

// What the core needs to word an error.

#include <fmt/format.h>

#include <spotter/runtime/text.hpp>
