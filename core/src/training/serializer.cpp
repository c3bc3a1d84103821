#include <spotter/runtime/error.hpp>
#include <spotter/training/serializer.hpp>

#include "support/text.hpp"

namespace spotter {
namespace {

std::string describe(const TensorView& tensor) {
  return fmt::format("{} {}", name_of(tensor.dtype()), to_string(tensor.shape()));
}

[[noreturn]] void refuse(std::string_view key, std::string_view saved, std::string_view wanted) {
  throw ArgumentError{fmt::format("{} was saved as {}, but is {} here. Restore it into the model that saved it.",
                                  in_quotes(key), saved, wanted)};
}

}  // namespace

Serializer Serializer::child(std::string_view name) const {
  Serializer child = *this;
  child.prefix_.append(name).push_back('/');
  return child;
}

Serializer detail::training::peek(const Serializer& fields) {
  Serializer loader = fields;
  loader.mode_ = Serializer::Mode::load;
  loader.unvisited_ = nullptr;
  return loader;
}

bool Serializer::contains(std::string_view name) const {
  const std::string key = prefix_ + std::string{name};
  const std::string group = key + '/';
  if (unvisited_ != nullptr) {
    unvisited_->erase(key);
    unvisited_->erase(unvisited_->lower_bound(group), unvisited_->lower_bound(key + char{'/' + 1}));
  }
  const auto below = state_->lower_bound(group);
  return state_->contains(key) || (below != state_->end() && below->first.starts_with(group));
}

void Serializer::store(std::string_view name, SavedState::mapped_type saved) const {
  const std::string key = prefix_ + std::string{name};
  if (!state_->emplace(key, std::move(saved)).second) {
    throw ArgumentError{fmt::format("Saving {}: two fields have this name. Give each its own.", in_quotes(key))};
  }
}

template <class Saved>
const Saved& Serializer::fetch(std::string_view name) const {
  const std::string key = prefix_ + std::string{name};
  const auto found = state_->find(key);
  if (found == state_->end()) {
    throw ArgumentError{
        fmt::format("{} was not saved. Restore the state into the model that saved it.", in_quotes(key))};
  }
  if (unvisited_ != nullptr) unvisited_->erase(key);
  if (const auto* const saved = std::get_if<Saved>(&found->second)) return *saved;
  constexpr bool text = std::same_as<Saved, std::string>;
  refuse(key, text ? "numbers" : "text", text ? "text" : "numbers");
}

template <Element T>
void Serializer::number(std::string_view name, T& field) const {
  (*this)(name, TensorView{&field, dtype_of<T>, Shape{}});
}

void Serializer::operator()(std::string_view name, bool& field) const {
  std::uint8_t byte = field ? 1 : 0;
  number(name, byte);
  if (loading()) field = byte != 0;
}

void Serializer::operator()(std::string_view name, std::int64_t& field) const { number(name, field); }
void Serializer::operator()(std::string_view name, std::uint64_t& field) const { number(name, field); }
void Serializer::operator()(std::string_view name, double& field) const { number(name, field); }

void Serializer::operator()(std::string_view name, std::string& field) const {
  if (saving()) return store(name, field);
  const auto& saved = fetch<std::string>(name);
  if (loading()) field = saved;
}

template <Element T>
void Serializer::list(std::string_view name, std::vector<T>& field) const {
  if (saving()) return (*this)(name, TensorView{field});
  const auto& saved = fetch<Tensor>(name);
  if (saved.dtype() != dtype_of<T> || saved.shape().rank() != 1) {
    refuse(prefix_ + std::string{name}, describe(saved), fmt::format("a list of {}", name_of(dtype_of<T>)));
  }
  if (loading()) field = saved.to_host<T>();
}

void Serializer::operator()(std::string_view name, std::vector<double>& field) const { list(name, field); }
void Serializer::operator()(std::string_view name, std::vector<std::uint8_t>& field) const { list(name, field); }

void Serializer::operator()(std::string_view name, const TensorView& field) const {
  if (saving()) {
    const Tensor copy = Tensor::empty(field.shape(), field.dtype());
    copy.copy_from(field);
    return store(name, copy);
  }
  const auto& saved = fetch<Tensor>(name);
  if (saved.dtype() != field.dtype() || saved.shape() != field.shape()) {
    refuse(prefix_ + std::string{name}, describe(saved), describe(field));
  }
  if (loading()) field.copy_from(saved);
}

void Serializer::check_all(const std::function<void(const Serializer&)>& serialize) const {
  std::set<std::string, std::less<>> unvisited;
  for (auto at = state_->lower_bound(prefix_); at != state_->end() && at->first.starts_with(prefix_); ++at) {
    unvisited.insert(at->first);
  }
  Serializer checker = *this;
  checker.mode_ = Mode::check;
  checker.unvisited_ = &unvisited;
  serialize(checker);
  if (unvisited.empty()) return;
  const auto* const tensor = std::get_if<Tensor>(&state_->at(*unvisited.begin()));
  refuse(*unvisited.begin(), tensor != nullptr ? describe(*tensor) : "text", "absent");
}

}  // namespace spotter
