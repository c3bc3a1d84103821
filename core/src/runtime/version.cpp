#include <spotter/runtime/version.hpp>

std::string_view spotter::version() { return SPOTTER_VERSION; }
