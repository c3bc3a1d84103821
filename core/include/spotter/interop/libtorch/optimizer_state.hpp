#pragma once

// An optimizer in a snapshot. Its fields lie under the name of its type, so that another type finds them missing:
//
//     archive         LibTorch's own, which knows parameters only by group and position
//     groups/N/names  the group's parameters, each as "LENGTH:NAME;". Snapshots of release 0.1 lack it
//     groups/N/lr     and the other hyperparameters, which not every LibTorch's archive brings back
//     ratios/lr       and so on: see GroupHyperparameters
//     has_state       whether any parameter had a state, which the archive of a user's optimizer may lack

#include <torch/serialize/archive.h>

#include <optional>
#include <spotter/interop/libtorch/network.hpp>
#include <spotter/interop/libtorch/optimizer.hpp>
#include <spotter/interop/libtorch/tensors.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/runtime/text.hpp>
#include <sstream>
#include <unordered_map>

namespace spotter::detail::interop {

inline std::vector<std::uint8_t> archive_of(const torch::optim::Optimizer& optimizer) {
  std::vector<std::uint8_t> bytes;
  torch::serialize::OutputArchive archive;
  optimizer.save(archive);
  archive.save_to([&](const void* data, std::size_t size) {
    bytes.insert(bytes.end(), static_cast<const std::uint8_t*>(data), static_cast<const std::uint8_t*>(data) + size);
    return size;
  });
  return bytes;
}

inline std::string type_of(const torch::optim::Optimizer& optimizer) { return c10::demangle(typeid(optimizer).name()); }

/// `tensors` has everything that the optimizer holds.
inline void save_optimizer(const Serializer& parent, torch::optim::Optimizer& optimizer,
                           const GroupHyperparameters& hyperparameters, const std::vector<NamedTensor>& tensors) {
  const Serializer fields = parent.child(type_of(optimizer));
  std::vector<std::uint8_t> bytes = archive_of(optimizer);
  fields("archive", bytes);
  std::unordered_map<const void*, std::string> name_of;
  for (const NamedTensor& named : tensors) name_of[named.tensor.unsafeGetTensorImpl()] = named.name;
  for (std::size_t index = 0; auto& group : optimizer.param_groups()) {
    const Serializer of_group = fields.child("groups").child(std::to_string(index++));
    std::string names;
    for (const at::Tensor& member : group.params()) {
      const std::string& name = name_of[member.unsafeGetTensorImpl()];
      names += std::to_string(name.size()) + ':' + name + ';';
    }
    of_group("names", names);
    for (auto& [name, option] : options_of(group)) of_group(name, option.value);
  }
  bool has_state = !optimizer.state().empty();
  fields("has_state", has_state);
  for (const auto& entry : hyperparameters.get()) {
    std::vector<double> ratios = hyperparameters.ratios(entry.first);
    fields.child("ratios")(entry.first, ratios);
  }
}

/// A saved optimizer, read and matched to the live one by its parameters' names.
class SavedOptimizer {
 public:
  /// Changes nothing, and throws ArgumentError if the two do not fit. The state is put on `device`, or without one,
  /// where it was saved.
  SavedOptimizer(const Serializer& parent, torch::optim::Optimizer& optimizer, const std::vector<NamedTensor>& tensors,
                 std::optional<at::Device> device)
      : optimizer_{&optimizer}, fields_{training::peek(parent.child(type_of(optimizer)))} {
    std::vector<std::uint8_t> archive;
    fields_("archive", archive);
    read_groups(tensors);
    match_groups();
    // The user's own optimizer may load into members of its own, which a mere check must put back.
    const bool must_undo = !parent.loading() && !type_of(optimizer).starts_with("torch::optim::");
    const std::vector<std::uint8_t> before = must_undo ? archive_of(optimizer) : std::vector<std::uint8_t>{};
    std::string fault = try_load(archive, must_undo || parent.loading() ? device : at::kCPU, groups_, state_);
    if (must_undo) {
      std::vector<Group> groups(optimizer.param_groups());
      State state;
      fault += try_load(before, std::nullopt, groups, state);
    }
    if (!fault.empty()) refuse("its state does not fit, or is damaged (" + fault + ")");
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      for (auto& [name, option] : options_of(groups_[index])) {
        fields_.child("groups").child(std::to_string(index))(name, option.value);
        option.set(option.value);
        fields_.child("ratios")(name, ratios_[name]);
      }
    }
    expect_one_source_each();
    if (fields_.contains("has_state")) fields_("has_state", has_state_);
    // Every field is accounted for.
    static_cast<void>(parent.contains(type_of(optimizer)));
  }

  /// Returns the parameters that it has added to the optimizer.
  std::vector<at::Tensor> restore(GroupHyperparameters& hyperparameters, const std::vector<NamedTensor>& tensors) {
    auto& live = optimizer_->param_groups();
    std::vector<at::Tensor> added;
    for (std::size_t saved = 0; saved < groups_.size(); ++saved) {
      const auto has_it = [&](const std::vector<std::size_t>& sources) {
        return std::count(sources.begin(), sources.end(), saved) > 0;
      };
      const std::size_t host = std::find_if(sources_.begin(), sources_.end(), has_it) - sources_.begin();
      if (host == live.size()) {
        live.emplace_back(std::vector<at::Tensor>{}, groups_[saved].options().clone());
        sources_.push_back({saved});
      }
      for (const at::Tensor& member : groups_[saved].params()) {
        optimizer_->state().erase(member.unsafeGetTensorImpl());
        if (!held_.contains(member.unsafeGetTensorImpl())) live[host].params().push_back(added.emplace_back(member));
      }
    }
    for (auto& [member, state] : state_) optimizer_->state()[member] = std::move(state);
    for (std::size_t group = 0; group < live.size(); ++group) {
      if (!sources_[group].empty()) assign_options(live[group], groups_[sources_[group].front()]);
    }
    restore_ratios(hyperparameters);
    give_notices(added, tensors);
    return added;
  }

 private:
  using Group = torch::optim::OptimizerParamGroup;
  using State = std::remove_reference_t<decltype(std::declval<torch::optim::Optimizer&>().state())>;

  [[noreturn]] static void refuse(const std::string& fault) {
    throw ArgumentError{"Restoring the LibTorch optimizer: " + fault + "."};
  }

  /// Fills groups_ with the saved layout, of live tensors.
  void read_groups(const std::vector<NamedTensor>& tensors) {
    if (!fields_.contains("groups/0/names")) {
      const auto has = [&](std::size_t group) { return fields_.child("groups").contains(std::to_string(group)); };
      groups_ = std::vector<Group>(optimizer_->param_groups());
      if (has(groups_.size()) || (!groups_.empty() && !has(groups_.size() - 1)))
        refuse("it had another number of groups, and a snapshot of release 0.1 needs the same ones in the same order");
      return;
    }
    std::unordered_map<std::string, at::Tensor> by_name;
    for (const NamedTensor& named : tensors) by_name[named.name] = named.tensor;
    while (fields_.child("groups").contains(std::to_string(groups_.size()))) {
      std::string text;
      fields_.child("groups").child(std::to_string(groups_.size()))("names", text);
      std::istringstream names{text};
      std::vector<at::Tensor> members;
      for (std::size_t length = 0; names >> length; names.ignore()) {
        std::string name(std::min(length, text.size()), ' ');
        names.ignore().read(name.data(), std::ssize(name));
        if (!by_name.contains(name)) {
          refuse("it held " + in_quotes(name) +
                 ", which is in neither the module nor the optimizer now. If the program " +
                 "adds that tensor later, give it this name in ModelOptions::tensors");
        }
        members.push_back(by_name[name]);
      }
      groups_.emplace_back(std::move(members), optimizer_->defaults().clone());
    }
  }

  /// Fills held_ and sources_.
  void match_groups() {
    std::unordered_map<const void*, std::size_t> saved_in;
    for (std::size_t saved = 0; saved < groups_.size(); ++saved) {
      for (const at::Tensor& member : groups_[saved].params()) saved_in.emplace(member.unsafeGetTensorImpl(), saved);
    }
    const auto& live = optimizer_->param_groups();
    for (std::size_t group = 0; group < live.size(); ++group) {
      std::set<std::size_t> sources;
      for (const at::Tensor& member : live[group].params()) {
        held_.insert(member.unsafeGetTensorImpl());
        if (saved_in.contains(member.unsafeGetTensorImpl())) sources.insert(saved_in[member.unsafeGetTensorImpl()]);
      }
      // This also pairs the groups that are empty, or whose parameters are all in earlier ones too.
      if (group < groups_.size() && has_same_members(live[group], groups_[group])) sources = {group};
      sources_.emplace_back(sources.begin(), sources.end());
      if (sources.size() == 1 && live[group].has_options())
        groups_[*sources.begin()].set_options(live[group].options().clone());
    }
    if (dynamic_cast<torch::optim::LBFGS*>(optimizer_) != nullptr &&
        !std::equal(live.begin(), live.end(), groups_.begin(), groups_.end(), has_same_members)) {
      refuse("LBFGS keeps one history for all its parameters, so it needs the same ones in the same order");
    }
  }

  static bool has_same_members(const Group& a, const Group& b) {
    return std::equal(a.params().begin(), a.params().end(), b.params().begin(), b.params().end(),
                      [](const at::Tensor& one, const at::Tensor& other) { return one.is_same(other); });
  }

  /// Only the optimizer can read its archive, so it is lent other groups and another state to read it into. Returns
  /// what went wrong, if anything.
  std::string try_load(const std::vector<std::uint8_t>& bytes, std::optional<at::Device> device,
                       std::vector<Group>& groups, State& state) {
    const auto swap = [&](void* /*nothing*/) {
      optimizer_->param_groups().swap(groups);
      optimizer_->state().swap(state);
    };
    swap(nullptr);
    const std::shared_ptr<void> swap_back{nullptr, swap};
    try {
      torch::serialize::InputArchive archive;
      archive.load_from(reinterpret_cast<const char*>(bytes.data()), bytes.size(), device);
      optimizer_->load(archive);
      return {};
    } catch (const std::exception& error) {
      return message_of(error);
    }
  }

  void expect_one_source_each() {
    for (std::size_t group = 0; group < sources_.size(); ++group) {
      for (const std::size_t other : sources_[group]) {
        if (has_same_options(groups_[sources_[group].front()], groups_[other])) continue;
        refuse("group " + std::to_string(group) + " has parameters of the saved groups " +
               std::to_string(sources_[group].front()) + " and " + std::to_string(other) +
               ", whose options differ. Keep them in separate groups");
      }
    }
  }

  static bool has_same_options(Group& a, Group& b) {
    bool same = &a == &b;
    visit_options(a.options(), [&]<class Options>(const Options& typed) {
      const auto* const other = dynamic_cast<const Options*>(&b.options());
      same = same || (other != nullptr && typed == *other);
    });
    return same;
  }

  /// In place if it can be, since programs keep references to a group's options.
  static void assign_options(Group& live, Group& saved) {
    bool assigned = false;
    const auto assign = [&]<class Options>(Options& typed) {
      const auto* const source = dynamic_cast<const Options*>(&saved.options());
      assigned = source != nullptr && typeid(typed) == typeid(Options);
      if (assigned) typed = *source;
    };
    if (live.has_options()) visit_options(live.options(), assign);
    if (!assigned) live.set_options(saved.options().clone());
  }

  void restore_ratios(GroupHyperparameters& hyperparameters) {
    for (auto& [name, saved] : ratios_) {
      // In release 0.1 the first group led, even with a 0.
      if (saved.empty()) saved = {1};
      saved.resize(groups_.size(), GroupHyperparameters::unknown);
      std::vector<double> live;
      live.reserve(sources_.size());
      for (const auto& sources : sources_)
        live.push_back(sources.empty() ? GroupHyperparameters::unknown : saved[sources.front()]);
      hyperparameters.set_ratios(name, live);
    }
  }

  void give_notices(const std::vector<at::Tensor>& added, const std::vector<NamedTensor>& tensors) const {
    if (has_state_ && state_.empty()) {
      notice("The state of " + printable(type_of(*optimizer_)) +
             " starts afresh, since it does not override save() and load().");
    }
    if (added.empty()) return;
    const auto first =
        std::find_if(tensors.begin(), tensors.end(), [&](const auto& named) { return named.tensor.is_same(added[0]); });
    notice("The saved optimizer also held " + in_quotes(first->name) +
           (added.size() > 1 ? " and " + std::to_string(added.size() - 1) + " more" : "") +
           ", so this one does again.");
  }

  torch::optim::Optimizer* optimizer_;
  Serializer fields_;
  std::vector<Group> groups_;
  State state_;
  bool has_state_ = false;
  std::map<std::string, std::vector<double>> ratios_;
  /// For each live group, the saved groups that its parameters come from.
  std::vector<std::vector<std::size_t>> sources_;
  /// The parameters that the live optimizer holds.
  std::unordered_set<const void*> held_;
};

}  // namespace spotter::detail::interop
