#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <cstdio>
#include <sstream>
#include <stdexcept>

#include "harness.hpp"
#include "workload.hpp"

namespace spmap::bench {
namespace {

constexpr const char* kUsage = R"(usage: spmap_bench --data DIR [OPTION]... [--benchmark_OPTION]...
  --data DIR               where workloads are cached and files are written; not a RAM disk
  --rows A,B               only these rows of bench/README.md
  --workloads images,cells only these workloads
  --markdown FILE          also write the table there
  --generate               cache the workloads, and measure nothing
)";

struct Arguments {
  std::filesystem::path data;
  std::filesystem::path markdown;
  Selection selection;
  bool generate = false;
};

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

std::optional<Arguments> parse_arguments(int argc, char** argv) {
  Arguments arguments;
  for (int i = 1; i < argc; ++i) {
    const std::string option = argv[i];
    const bool has_value = i + 1 < argc;
    if (option == "--generate") {
      arguments.generate = true;
    } else if (option == "--data" && has_value) {
      arguments.data = argv[++i];
    } else if (option == "--markdown" && has_value) {
      arguments.markdown = argv[++i];
    } else if (option == "--rows" && has_value) {
      arguments.selection.rows = split_at_commas(argv[++i]);
    } else if (option == "--workloads" && has_value) {
      arguments.selection.workloads = split_at_commas(argv[++i]);
    } else {
      return std::nullopt;
    }
  }
  if (arguments.data.empty()) return std::nullopt;
  return arguments;
}

int run_program(const Arguments& arguments) {
  const DataFolder folder(arguments.data);
  if (arguments.generate) {
    for (const std::string& name : all_workloads()) workload_csr(name);
    return 0;
  }
  const Results results = run_comparisons(arguments.selection);
  fmt::print("\n{}", results.markdown_table);
  if (!arguments.markdown.empty()) {
    write_bytes(arguments.markdown, std::as_bytes(std::span(results.markdown_table)));
  }
  return results.has_failure ? 1 : 0;
}

}  // namespace
}  // namespace spmap::bench

int main(int argc, char** argv) try {
  using spmap::bench::kUsage;
  benchmark::Initialize(&argc, argv, [] { std::fputs(kUsage, stdout); });
  if (const auto arguments = spmap::bench::parse_arguments(argc, argv)) {
    return spmap::bench::run_program(*arguments);
  }
  std::fputs(kUsage, stderr);
  return 2;
} catch (const std::exception& error) {
  fmt::print(stderr, "spmap_bench: {}\n", error.what());
  return 1;
}
