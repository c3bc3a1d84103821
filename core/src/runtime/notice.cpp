#include <cstdio>
#include <spotter/runtime/notice.hpp>

#include "runtime/replaceable.hpp"

namespace spotter {

using detail::runtime::Replaceable;

void notice(std::string_view message) noexcept {
  const auto print = [&] { std::fprintf(stderr, "spotter: %.*s\n", static_cast<int>(message.size()), message.data()); };
  try {
    const auto handler = Replaceable<NoticeHandler>::get();
    handler ? (*handler)(message) : print();
  } catch (...) {
    print();
  }
}

NoticeHandler set_notice_handler(NoticeHandler handler) {
  return Replaceable<NoticeHandler>::replace(std::move(handler));
}

}  // namespace spotter
