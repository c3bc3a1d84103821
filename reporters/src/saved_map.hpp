#pragma once

#include <map>
#include <spotter/training/serializer.hpp>
#include <string>

namespace spotter::detail::reporters {

/// Saves or restores a map whose keys are known only once it has been filled.
template <class Object>
void serialize_map(const Serializer& fields, std::map<std::string, Object>& objects) {
  const auto serialize = [&](std::size_t index, std::string key, Object& object) {
    const Serializer entry = fields.child(std::to_string(index));
    entry("key", key);
    object.serialize(entry);
    return key;
  };
  std::size_t index = 0;
  if (fields.saving()) {
    for (auto& [key, object] : objects) serialize(index++, key, object);
    return;
  }
  if (fields.loading()) objects.clear();
  for (; fields.contains(std::to_string(index)); ++index) {
    Object object;
    const std::string key = serialize(index, {}, object);
    if (fields.loading()) objects.emplace(key, object);
  }
}

}  // namespace spotter::detail::reporters
