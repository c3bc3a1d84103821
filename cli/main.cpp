// The spotter program: its flags, and how it ends. Each subcommand is a function in a file of its own.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/version.hpp>

#include "commands.hpp"
#include "inputs.hpp"
#include "support/text.hpp"

namespace spotter::cli {
namespace {

// As with grep and diff, a script can tell an answer from a failure.
constexpr int found_something = 1;
constexpr int failure = 2;

/// Adds a subcommand that calls `function`, and returns it with the options for its flags to fill.
template <class Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& app, const std::string& name, const std::string& description,
                                           std::function<void(const Options&)> function) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, description);
  command->callback([options, function = std::move(function)] { function(*options); });
  return {*command, *options};
}

template <class Options>
void add_patterns(CLI::App& command, Options& flags) {
  command.add_option("--include", flags.include, "Only names that match this shell pattern; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--exclude", flags.exclude, "Leave out names that match this one")->allow_extra_args(false);
}

template <class Paths>
CLI::Option* add_reports(CLI::App& command, Paths& paths, const std::string& description) {
  return command.add_option("REPORT", paths, description)->required()->transform([](const std::string& path) {
    return report_path(path).string();
  });
}

void add_commands(CLI::App& app, int& status) {
  {
    auto [command, flags] =
        add_command<CheckFlags>(app, "check", "Apply the health rules to a report; exit 1 on a finding",
                                [&status](const CheckFlags& given) { status = check(given) ? found_something : 0; });
    add_reports(command, flags.report, "A report, or its folder");
    command.add_option("--ignore", flags.ignore, "RULE or RULE:TENSOR, as a shell pattern; may be repeated")
        ->allow_extra_args(false);
    command.add_flag("--json", flags.json, "Print a list of objects");
  }
  {
    auto [command, flags] = add_command<ShowFlags>(app, "show", "Summarise a report in the terminal", show);
    add_reports(command, flags.report, "A report, or its folder");
    command.add_flag("--follow", flags.follow, "Show it again whenever it changes, until Ctrl-C");
    command.add_option("--include", flags.include, "Only tensors that match a shell pattern; may be repeated")
        ->allow_extra_args(false);
    command.add_option("--sort", flags.sort, "name, or a column such as grad/l2 or update/ratio, largest first");
    command.add_option("--rows", flags.rows, "Tensors to list in each table; 0 is all")->check(CLI::Range(0, 1000000));
  }
  {
    auto [command, flags] =
        add_command<HtmlFlags>(app, "html", "Write reports as one page that needs no network", html);
    add_reports(command, flags.reports, "Up to 16 reports, or their folders")->expected(1, 16);
    command.add_option("-o,--output", flags.output, "The page to write; by default NAME.html beside the first report");
    command.add_flag("--follow", flags.follow, "Rewrite it whenever a report changes, until Ctrl-C");
    command.add_option("--include", flags.include, "Only tensors that match a shell pattern; may be repeated")
        ->allow_extra_args(false);
  }
  {
    auto [command, flags] =
        add_command<ExportFlags>(app, "export", "Print a report's cells, one in each row", export_rows);
    add_reports(command, flags.report, "A report, or its folder");
    command.add_option("--format", flags.format)->check(CLI::IsMember({"csv", "json"}))->capture_default_str();
    command.add_option("--keys", flags.keys, "A shell pattern such as 'main/*'; may be repeated")
        ->allow_extra_args(false);
  }
  {
    auto [command, flags] =
        add_command<StatsFlags>(app, "stats", "Print exact statistics of each tensor in a checkpoint", stats);
    command.add_option("FILE", flags.files, "Snapshots, .safetensors or .npy files, folders or indexes")->required();
    add_patterns(command, flags);
    command.add_option("--sort", flags.sort, "By this column, largest first")
        ->check(CLI::IsMember(
            {"name", "size", "nans", "infs", "zeros", "mean", "std", "min", "max", "absmax", "l1", "l2"}));
    command.add_option("--device", flags.device, "auto, cpu, cuda or cuda:N")->capture_default_str();
    command.add_option("--threads", flags.threads, "CPU threads; 0 is all cores")->check(CLI::Range(0, 4096));
    command.add_option("--percentiles", flags.percentiles, "Such as 1,50,99")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check([](const std::string& text) { return text.empty() ? "it needs a number" : ""; });
    command.add_option("--repeat", flags.repeat, "Compute N times, and print the best time")
        ->check(CLI::Range(1, 1000000));
    command.add_flag("--json", flags.json, "Print JSON at full precision");
  }
  {
    auto [command, flags] = add_command<DiffFlags>(
        app, "diff", "Find where two runs part, or compare two checkpoints; exit 1 if they differ",
        [&status](const DiffFlags& given) { status = diff(given) ? found_something : 0; });
    command.add_option("INPUT", flags.inputs, "A and B: two reports or two checkpoints, or their folders")->required();
    command.add_option("--rtol", flags.rtol, "The relative difference that still counts as agreement");
    command.add_option("--rename", flags.renames, "FROM=TO: a part of A's names, and B's word for it; may be repeated")
        ->allow_extra_args(false);
    add_patterns(command, flags);
    command.add_option("--sort", flags.sort, "The order of a checkpoint's tensors; by default, relative")
        ->check(CLI::IsMember({"name", "largest", "relative", "cosine", "equal"}));
    command.add_flag("--json", flags.json, "Print one object, with every list in full");
  }
  {
    auto [command, flags] = add_command<SelftestFlags>(
        app, "selftest", "Compare a GPU's statistics with the CPU's, and time them; exit 1 if they differ",
        [&status](const SelftestFlags& given) { status = selftest(given) ? 0 : found_something; });
    command.add_option("--gpu", flags.gpu, "Its index")->check(CLI::Range(0, 1023))->capture_default_str();
    command.add_option("--megabytes", flags.megabytes, "The size of each timed tensor")
        ->check(CLI::Range(1, 1000000))
        ->capture_default_str();
  }
}

int run(int argc, char** argv) {
  CLI::App app{"Looks at training reports and at tensors.", "spotter"};
  app.set_version_flag("--version", fmt::format("spotter {}", version()));
  app.require_subcommand(0, 1);
  int status = 0;
  add_commands(app, status);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "spotter: {}. See spotter --help.\n", printable(error.what()));
    return failure;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return failure;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw FileError{fmt::format("Cannot write the output: {}.", std::strerror(errno))};
  }
  return status;
}

}  // namespace
}  // namespace spotter::cli

int main(int argc, char** argv) {
  try {
    return spotter::cli::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "spotter: {}\n", error.what());
    return spotter::cli::failure;
  }
}
