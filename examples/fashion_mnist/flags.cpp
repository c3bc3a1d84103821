#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

Flags read_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app{"Trains a small network on Fashion-MNIST while watching every parameter."};
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  const auto from = [](std::int64_t least) {
    return CLI::Range(least, std::int64_t{1'000'000'000'000}).description("");
  };
  const auto not_negative = CLI::Range(0.0, 1e9).description("");
  app.add_option("--epochs", flags.epochs, "Passes over the training data")->capture_default_str()->check(not_negative);
  app.add_option("--iterations", flags.iterations, "Stop after this many steps instead")->check(from(0));
  app.add_option("--batch-size", flags.batch_size, "Examples in a step")->capture_default_str()->check(from(1));
  app.add_option("--stats-every", flags.stats_every, "Steps between statistics; 0 is off")
      ->capture_default_str()
      ->check(from(0));
  app.add_option("--device", flags.device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  app.add_option("--seed", flags.seed, "For the weights and the order of the data")->capture_default_str();
  app.add_option("--data", flags.data, "The folder of the four IDX files")->capture_default_str();
  app.add_option("--limit", flags.limit, "Use only the first N examples of each split")->check(from(1));
  app.add_option("--commit-interval", flags.commit_interval, "Seconds between commits of the report; 0 is every row")
      ->capture_default_str()
      ->check(not_negative);
  CLI::Option* const out =
      app.add_option("--out", flags.out, "The output folder; by default a fresh one under result/");
  app.add_option("--snapshot-every", flags.snapshot_every, "Steps between snapshots; 0 saves only at the end")
      ->check(from(0));
  CLI::Option* const resume =
      app.add_flag("--resume", flags.resume, "Continue from the newest snapshot in --out, if there is one")->needs(out);
  app.add_flag("--overwrite", flags.overwrite, "Replace an earlier run in --out")->excludes(resume);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return flags;
}

std::filesystem::path fresh_folder() {
  std::filesystem::create_directories("result");
  for (int number = 1;; ++number) {
    std::filesystem::path folder = "result/run-" + std::to_string(number);
    if (std::filesystem::create_directory(folder)) return folder;
  }
}
