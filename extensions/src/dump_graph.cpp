#include <fmt/format.h>
#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <spotter/extensions/dump_graph.hpp>
#include <spotter/runtime/files.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/training/triggers.hpp>

namespace spotter {
namespace {

/// Text for a quoted Graphviz label, which would read both backslash escapes and HTML entities.
std::string label(std::string_view text) { return boost::replace_all_copy(printable(text), "&", "&amp;"); }

/// One layer for each set of parameters whose names agree up to the last slash or dot.
std::vector<LayerOutline> group_by_name(const std::vector<Parameter>& parameters) {
  std::vector<LayerOutline> layers;
  std::map<std::string, std::size_t> places;
  for (const Parameter& parameter : parameters) {
    const std::string name = parameter.name.substr(0, parameter.name.find_last_of("/."));
    const auto [place, is_new] = places.emplace(name, layers.size());
    if (is_new) layers.push_back({.name = name});
    layers[place->second].parameters.push_back(parameter.name);
  }
  return layers;
}

std::string to_dot(const std::vector<LayerOutline>& layers, const std::vector<Parameter>& parameters, Part job) {
  std::map<std::string_view, const TensorView*> tensors;
  std::int64_t total = 0;
  for (const Parameter& parameter : parameters) {
    tensors.emplace(parameter.name, &parameter.data);
    total += parameter.data.size();
  }

  const bool partial = job.count > 1 && std::ranges::any_of(parameters, &Parameter::sharded);
  std::string dot =
      fmt::format("digraph model {{\n  label=\"{} parameters{}\";\n  node [shape=box];\n", total,
                  partial ? fmt::format(", with only rank {}'s piece of the sharded ones", job.index) : "");
  std::map<std::string_view, std::size_t> nodes;
  for (const LayerOutline& layer : layers) nodes.emplace(layer.name, nodes.size());

  for (const LayerOutline& layer : layers) {
    std::string text = label(layer.name);
    if (!layer.type.empty()) text += ": " + label(layer.type);
    std::int64_t count = 0;
    for (const std::string& name : layer.parameters) {
      const auto tensor = tensors.find(name);
      if (tensor == tensors.end()) continue;
      text += fmt::format("\\n{} {}", label(name), to_string(tensor->second->shape()));
      count += tensor->second->size();
    }
    if (count > 0) text += fmt::format("\\n{} parameters", count);
    if (layer.output) text += "\\noutput " + to_string(*layer.output);
    const std::size_t node = nodes.at(layer.name);
    dot += fmt::format("  n{} [label=\"{}\"];\n", node, text);

    for (const std::string& input : layer.inputs) {
      const auto [source, is_new] = nodes.emplace(input, nodes.size());
      if (is_new) dot += fmt::format("  n{} [label=\"{}\", shape=ellipse];\n", source->second, label(input));
      dot += fmt::format("  n{} -> n{};\n", source->second, node);
    }
  }
  return dot + "}\n";
}

}  // namespace

DumpGraph::DumpGraph(std::filesystem::path path) : path_{std::move(path)} {}

ExtensionOptions DumpGraph::defaults() const { return {.trigger = once()}; }

void DumpGraph::initialize(Context& /*context*/) { path_ = resolve_path(path_); }

void DumpGraph::run(Context& context) {
  const std::vector<Parameter> parameters = context.parameters();
  const std::vector<LayerOutline> outline = context.outline();
  replace_file(path_, to_dot(outline.empty() ? group_by_name(parameters) : outline, parameters, context.job()));
}

}  // namespace spotter
