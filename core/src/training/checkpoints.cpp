#include "training/checkpoints.hpp"

#include <spotter/runtime/notice.hpp>

#include "support/text.hpp"

namespace spotter::detail::training {
namespace {

void serialize_progress(const Serializer& root, Progress& progress) {
  const Serializer fields = root.child("progress");
  fields("iteration", progress.iteration);
  fields("examples", progress.examples);
  fields("epoch_size", progress.epoch_size);
  fields("elapsed_time", progress.elapsed_time);
}

/// An object that the saved run did not have starts afresh.
template <class Object>
void serialize_if_saved(const Serializer& parent, std::string_view name, Object& object) {
  if (parent.saving() || parent.contains(name)) object.serialize(parent.child(name));
}

/// Each name between two newlines.
std::string frozen_names(const std::vector<Parameter>& parameters) {
  std::string names = "\n";
  for (const Parameter& one : parameters) names += one.trained ? "" : printable(one.name) + '\n';
  return names;
}

/// Freezing is up to the program, but one that froze or thawed a weight in mid-run may not do so again by itself.
void compare_frozen(const std::string& saved, const std::vector<Parameter>& parameters) {
  const auto differs = [&](const Parameter& one) {
    return (saved.find(fmt::format("\n{}\n", printable(one.name))) != std::string::npos) == one.trained;
  };
  const auto first = std::ranges::find_if(parameters, differs);
  if (first == parameters.end()) return;
  notice(fmt::format("{} is {} now, and was not in the saved run. A resume leaves that to the program.",
                     in_quotes(first->name), first->trained ? "trained" : "frozen"));
}

}  // namespace

void Checkpoints::save(bool after_error) {
  std::optional<SavedState> whole;
  for (const auto& [receive, object] : std::exchange(requests_, {})) {
    if (object) {
      SavedState state;
      object(Serializer{state, Serializer::Mode::save});
      receive(std::move(state));
      continue;
    }
    if (!whole) whole = committed_state(step_.progress(), after_error);
    receive(*whole);
  }
}

void Checkpoints::resume(SavedState& state, bool first_rank) {
  if (!state.empty()) restore(state, first_rank);
  resuming_ = true;
}

void Checkpoints::share_run_id(Communicator& ranks) {
  if (ranks.size() == 1) return;
  const std::vector<std::string> ids = ranks.gather(run_id_);
  if (restored_ && std::ranges::count(ids, run_id_) != ranks.size())
    throw ArgumentError{"Resuming: the ranks' snapshots are from different runs. Give each rank that of the same run."};
  run_id_ = ids.front();
}

void Checkpoints::serialize_attachments(const Serializer& root) {
  stop_.serialize(root.child("stop"));
  for (Attached& attached : extensions_.all()) {
    // After a failed initialize() there are extensions that have nothing to say yet.
    if (root.saving() && !attached.initialized) continue;
    const Serializer fields = root.child("extensions").child(attached.name);
    serialize_if_saved(fields, "state", *attached.extension);
    serialize_if_saved(fields, "trigger", *attached.trigger);
    if (attached.record) serialize_if_saved(fields, "record", **attached.record);
  }
  reporters_.visit([&](const std::string& name, Reporter& reporter) {
    serialize_if_saved(root.child("reporters"), name, reporter);
  });
}

SavedState Checkpoints::committed_state(Progress progress, bool after_error) {
  reporters_.commit();
  // A resume must find every row up to its state in the report. After an error the state is evidence, and is kept.
  if (!after_error) reporters_.check();
  SavedState state;
  const Serializer root{state, Serializer::Mode::save};
  serialize_progress(root, progress);
  model_.serialize(root.child("model"));
  for (auto& [name, value] : model_.hyperparameters()) root.child("hyperparameters")(name, value);
  std::string frozen = frozen_names(model_.parameters());
  root("frozen", frozen);
  if (!run_id_.empty()) root(support::run_id_name, run_id_);
  serialize_attachments(root);
  return state;
}

void Checkpoints::restore(SavedState& state, bool first_rank) {
  const Serializer checker{state, Serializer::Mode::check};
  const Serializer loader{state, Serializer::Mode::load};
  if (!checker.contains("progress")) {
    throw ArgumentError{"The state is that of one object, not of a run. Load it into that object."};
  }

  Progress progress;
  serialize_progress(loader, progress);
  checker.child("model").check_all([this](const Serializer& fields) { model_.serialize(fields); });
  if (progress.epoch_size != step_.progress().epoch_size) {
    throw ArgumentError{fmt::format(
        "The saved run had {} examples in an epoch, but this one has {}. Resume on the same data, or load only the "
        "weights.",
        progress.epoch_size, step_.progress().epoch_size)};
  }
  Hyperparameters saved = model_.hyperparameters();
  const Serializer hyperparameters = loader.child("hyperparameters");
  std::erase_if(saved, [&](const auto& entry) { return !hyperparameters.contains(entry.first); });
  for (auto& [name, value] : saved) hyperparameters(name, value);
  std::string frozen;
  loader("frozen", frozen);
  // A state without an id stays without: a new one would not match the report if the run resumed from here again.
  std::string run_id;
  if (loader.contains(support::run_id_name)) loader(support::run_id_name, run_id);
  if (run_id.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw ArgumentError{fmt::format("The state's {} is not a run's id.", support::run_id_name)};
  serialize_attachments(checker);

  model_.serialize(loader.child("model"));
  for (const auto& [name, value] : model_.hyperparameters()) {
    const auto wanted = saved.find(name);
    if (wanted != saved.end() && wanted->second != value) model_.set_hyperparameter(name, wanted->second);
  }
  serialize_attachments(loader);
  if (first_rank) compare_frozen(frozen, model_.parameters());
  step_.resume_at(progress);
  run_id_ = run_id;
  restored_ = true;
}

}  // namespace spotter::detail::training
