// The spotter program: its flags, and how it ends. Each subcommand is a function in a file of its own.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/version.hpp>

#include "support/text.hpp"

namespace spotter::cli {
namespace {

constexpr int failure = 1;
constexpr int bad_usage = 2;

/// Adds a subcommand that calls `function`, and returns it with the options for its flags to fill.
template <class Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& app, const std::string& name, const std::string& description,
                                           void (*function)(const Options&)) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, description);
  command->callback([options, function] { function(*options); });
  return {*command, *options};
}

int run(int argc, char** argv) {
  CLI::App app{"Looks at training reports and at tensors.", "spotter"};
  app.set_version_flag("--version", fmt::format("spotter {}", version()));
  app.require_subcommand(0, 1);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "spotter: {}. See spotter --help.\n", printable(error.what()));
    return bad_usage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return bad_usage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw FileError{fmt::format("Cannot write the output: {}.", std::strerror(errno))};
  }
  return 0;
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
