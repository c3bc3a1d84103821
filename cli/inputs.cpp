#include "inputs.hpp"

#include <glob.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/files.hpp>
#include <spotter/runtime/notice.hpp>

#include "support/text.hpp"

namespace spotter::cli {

namespace fs = std::filesystem;

namespace {

[[noreturn]] void refuse(const fs::path& path, std::string_view fault) {
  throw FileError{fmt::format("Cannot read {}: {}.", in_quotes(path.string()), fault)};
}

fs::file_type type_of(const fs::path& path) {
  std::error_code unknown;
  return fs::status(path, unknown).type();
}

bool is_hdf5(const fs::path& path) {
  std::string start(4, '\0');
  if (type_of(path) == fs::file_type::regular) std::ifstream{path}.read(start.data(), std::ssize(start));
  return start == "\x89HDF";
}

/// The files of a folder whose names match one of the patterns, sorted.
std::vector<fs::path> files_in(const fs::path& folder, const std::vector<std::string>& patterns) {
  std::vector<fs::path> files = list_folder(folder);
  std::erase_if(files, [&](const fs::path& file) {
    return file.filename().string().starts_with('.') || !matches_any(patterns, file.filename());
  });
  std::ranges::sort(files);
  return files;
}

/// The path itself if it exists or matches nothing.
std::vector<fs::path> expand(const fs::path& pattern) {
  glob_t found{};
  const bool matched = type_of(pattern) == fs::file_type::not_found && glob(pattern.c_str(), 0, nullptr, &found) == 0;
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return matched ? paths : std::vector{pattern};
}

class Collector {
 public:
  explicit Collector(Checkpoint& checkpoint) : checkpoint_{&checkpoint} {}

  void add(const fs::path& path) {
    if (type_of(path) == fs::file_type::directory) return add_folder(path);
    if (type_of(path) == fs::file_type::regular && path.extension() == ".json") return add_index(path);
    add_file(path);
  }

 private:
  void add_file(const fs::path& path) {
    if (!opened_.insert(path.lexically_normal()).second) return;
    if (open_if_report(path)) refuse(path, "it is a report, not a checkpoint. Look at it with spotter show");
    checkpoint_->is_snapshot |= is_hdf5(path);
    const TensorFile file{path};
    for (const StoredTensor& tensor : file.tensors()) checkpoint_->tensors.push_back({tensor, file, path});
  }

  void add_index(const fs::path& index) {
    const auto json = nlohmann::json::parse(std::ifstream{index}, nullptr, false);
    if (!json.contains("weight_map") || !json["weight_map"].is_object())
      refuse(index, R"(it is no index of shards, which is JSON with a "weight_map")");
    std::set<std::pair<fs::path, std::string>> promised;
    for (const auto& [name, shard] : json["weight_map"].items()) {
      const fs::path place = fs::path{shard.is_string() ? shard.get<std::string>() : ""}.lexically_normal();
      if (place.empty() || place.is_absolute() || *place.begin() == "..")
        refuse(index, fmt::format("it does not place {} in a file of its own folder", in_quotes(name)));
      add_file(index.parent_path() / place);
      promised.emplace((index.parent_path() / place).lexically_normal(), name);
    }
    for (const CheckpointTensor& tensor : checkpoint_->tensors)
      promised.erase({tensor.path.lexically_normal(), tensor.name});
    if (promised.empty()) return;
    const auto& [shard, name] = *promised.begin();
    refuse(index,
           fmt::format("it places {} in {}, which has no such tensor", in_quotes(name), in_quotes(shard.string())));
  }

  void add_folder(const fs::path& folder) {
    const std::vector<fs::path> indexes = files_in(folder, {"*.safetensors.index*.json"});
    const std::vector<fs::path> files = files_in(folder, {"*.safetensors"});
    if (indexes.size() > 1)
      refuse(folder, "it has several indexes. Name one, such as " + in_quotes(indexes[0].string()));
    if (indexes.empty() && files.empty()) explain(folder);
    if (!indexes.empty()) add_index(indexes[0]);
    for (const fs::path& file : files) {
      if (indexes.empty()) add_file(file);
      if (!opened_.contains(file.lexically_normal()))
        notice(fmt::format("{} is left out, since its folder's index does not name it.", in_quotes(file.string())));
    }
  }

  [[noreturn]] static void explain(const fs::path& folder) {
    // Opening one says what it is, and what to do.
    for (const fs::path& file : files_in(folder, {"*.gguf", "*model*.bin", "*.pt", "*.pth", "*.ckpt"}))
      TensorFile{file};
    const std::vector<fs::path> others = files_in(folder, {"*.h5", "*.npy"});
    refuse(folder, "it is a folder without .safetensors files" +
                       (others.empty() ? "" : ". Name a file in it, such as " + in_quotes(others.back().string())));
  }

  Checkpoint* checkpoint_;
  std::set<fs::path> opened_;
};

}  // namespace

fs::path report_path(const fs::path& path) {
  return type_of(path / "report.h5") == fs::file_type::regular ? path / "report.h5" : path;
}

std::optional<ReportReader> open_if_report(const fs::path& path) try {
  return is_hdf5(path) ? std::optional<ReportReader>{path} : std::nullopt;
} catch (const FileError& error) {
  if (!std::string_view{error.what()}.ends_with(R"(it has no attribute "spotter_format".)")) throw;
  return std::nullopt;
}

Checkpoint::Checkpoint(const std::vector<fs::path>& paths) {
  Collector collector{*this};
  for (const fs::path& pattern : paths) {
    for (const fs::path& path : expand(pattern)) collector.add(path);
  }
  std::ranges::stable_sort(tensors, [](const CheckpointTensor& a, const CheckpointTensor& b) {
    return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  repeats_names = std::ranges::adjacent_find(tensors, {}, &CheckpointTensor::name) != tensors.end();
  if (is_snapshot)
    std::ranges::stable_partition(tensors, [](const auto& one) { return one.name.starts_with("model/"); });
}

bool Checkpoint::selects(const std::string& name, const std::vector<std::string>& include,
                         const std::vector<std::string>& exclude) const {
  if (matches_any(exclude, name)) return false;
  return include.empty() ? !is_snapshot || !name.starts_with("reporters/") : matches_any(include, name);
}

}  // namespace spotter::cli
