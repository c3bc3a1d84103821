#include "common/command_line.hpp"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

namespace {

CLI::Validator at_least(std::int64_t least) {
  return CLI::Range(least, std::int64_t{1'000'000'000'000}).description("");
}

}  // namespace

std::filesystem::path CommonFlags::output_folder() const {
  if (!out.empty()) return out;
  std::filesystem::create_directories("result");
  for (int number = 1;; ++number) {
    std::filesystem::path folder = "result/run-" + std::to_string(number);
    if (std::filesystem::create_directory(folder)) return folder;
  }
}

std::filesystem::path spotter_tool() {
  return "." / std::filesystem::proximate(std::filesystem::canonical("/proc/self/exe").replace_filename("spotter"));
}

struct CommandLine::Parser : CLI::App {
  using CLI::App::App;
};

CommandLine::CommandLine(const std::string& description, CommonFlags& common)
    : parser_{std::make_shared<Parser>(description)}, common_{&common} {
  parser_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add("--device", common.device, "auto, cpu, cuda or cuda:N");
  parser_->add_option("--seed", common.seed, "For the weights and the order of the data")->capture_default_str();
  parser_->add_option("--iterations", common.iterations, "Stop after this many steps")->check(at_least(0));
  parser_->add_option("--out", common.out, "The output folder; by default a fresh one under result/");
  parser_->add_flag("--overwrite", common.overwrite, "Replace an earlier run in --out");
}

CommandLine& CommandLine::add(const std::string& flag, std::int64_t& count, const std::string& help,
                              std::int64_t least) {
  CLI::Option* const option = parser_->add_option(flag, count, help)->check(at_least(least));
  if (count != INT64_MAX) option->capture_default_str();
  return *this;
}

CommandLine& CommandLine::add(const std::string& flag, double& amount, const std::string& help) {
  parser_->add_option(flag, amount, help)->capture_default_str()->check(CLI::Range(0.0, 1e9).description(""));
  return *this;
}

CommandLine& CommandLine::add(const std::string& flag, std::string& text, const std::string& help) {
  parser_->add_option(flag, text, help)->capture_default_str();
  return *this;
}

CommandLine& CommandLine::add_resume() {
  parser_->add_flag("--resume", common_->resume, "Continue from the newest snapshot in --out, if there is one")
      ->needs("--out")
      ->excludes("--overwrite");
  return add("--snapshot-every", common_->snapshot_every, "Steps between snapshots; 0 saves only at the end", 0);
}

int CommandLine::run(int argc, char** argv, const std::function<void()>& program) {
  // A reader of the output that goes away, such as head, must not end the run.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    parser_->parse(argc, argv);
    program();
    return 0;
  } catch (const CLI::ParseError& error) {
    return parser_->exit(error);
  } catch (const std::exception& error) {
    std::cerr << std::filesystem::path{argv[0]}.filename().string() + ": " + error.what() + '\n';
    return 1;
  }
}
