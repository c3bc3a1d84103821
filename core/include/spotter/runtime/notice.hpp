#pragma once

#include <functional>
#include <spotter/runtime/api.hpp>
#include <string_view>

namespace spotter {

/// Tells the user something that is not an error: by default, as the line "spotter: MESSAGE" on standard error. All of
/// the library's notices go through this, and your extensions' may too.
SPOTTER_API void notice(std::string_view message) noexcept;

/// Gets each message, without prefix or newline, on the thread that gives it. That may be one of Spotter's own, and
/// several may call at once. If it throws, the message goes to standard error.
using NoticeHandler = std::function<void(std::string_view message)>;

/// Sends the process's notices to `handler`, or to standard error again if that is empty. Returns the earlier handler.
SPOTTER_API NoticeHandler set_notice_handler(NoticeHandler handler);

}  // namespace spotter
