#include "gil.hpp"

#include <atomic>
#include <spotter/runtime.hpp>

namespace spotter::python {
namespace {

/// Without a lock, which a forked child could inherit in the locked state.
template <class Item>
class Queue {
 public:
  void push(Item item) {
    auto* const node = new Node{std::move(item), newest_.load()};
    while (!newest_.compare_exchange_weak(node->older, node)) {
    }
  }

  /// Oldest first.
  std::vector<Item> take() {
    std::vector<Item> items;
    for (Node* next = newest_.exchange(nullptr); next != nullptr;) {
      const std::unique_ptr<Node> node{next};
      items.push_back(std::move(node->item));
      next = node->older;
    }
    std::ranges::reverse(items);
    return items;
  }

 private:
  struct Node {
    Item item;
    Node* older;
  };
  std::atomic<Node*> newest_ = nullptr;
};

struct Block {
  std::uintptr_t address;
  nb::handle free;
};

Queue<std::string> notices;
Queue<Block> freed;

template <class Call>
void attempt(Call call) {
  try {
    call();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("spotter");
  }
}

/// The two functions stay for the life of the process, since memory can outlive any run.
void use_allocator(nb::object allocate, nb::object free) {
  set_device_allocator([allocate = allocate.release(), free = free.release()](std::size_t bytes, const Stream& stream) {
    const nb::gil_scoped_acquire gil;
    deliver_queued();
    const auto handle = reinterpret_cast<std::uintptr_t>(stream.native_handle());
    const auto address = nb::cast<std::uintptr_t>(allocate(bytes, stream.device().index(), handle));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives addresses as integers
    return std::shared_ptr<void>{reinterpret_cast<void*>(address), [=](void*) { freed.push({address, free}); }};
  });
}

}  // namespace

void deliver_queued() noexcept {
  for (const Block& block : freed.take()) attempt([&] { block.free(block.address); });
  for (const std::string& text : notices.take()) {
    attempt([&] {
      nb::module_::import_("spotter._messages").attr("print_notice")(nb::bytes{text.data(), text.size()});
    });
  }
}

void bind_gil(nb::module_& module) {
  set_notice_handler([](std::string_view message) { notices.push(std::string{message}); });
  module.def("use_allocator", use_allocator);
}

}  // namespace spotter::python
