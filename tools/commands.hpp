#pragma once

// What each command is asked to do. Its execute() returns the exit status, or throws.

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "option_values.hpp"
#include "spmap/convert.hpp"
#include "spmap/dataset.hpp"
#include "spmap/update.hpp"
#include "units.hpp"

namespace spmap::cli {

inline constexpr int kExitFine = 0;
inline constexpr int kExitBadData = 1;
inline constexpr int kExitBadUsage = 2;

/// Files, globs and dataset directories, read as one dataset.
struct Source {
  std::vector<std::filesystem::path> paths;
  Io io = Io::automatic;

  Dataset open() const;
  /// For a heading; not escaped.
  std::string name() const;
};

/// --help and --version.
struct PrintCommand {
  std::string text;
};

struct ConvertCommand {
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path target;
  ConvertOptions options;
};

/// NAME=VALUE
using NamedValue = std::pair<std::string, std::string>;

struct UpdateCommand {
  std::filesystem::path target;
  std::vector<std::filesystem::path> all_fields_of;
  /// The values are files.
  std::vector<NamedValue> fields;
  std::vector<NamedValue> column_data;
  /// What needs no file.
  UpdateOptions options;
};

struct InspectCommand {
  Source source;
  bool json = false;
  bool stats = false;
  bool spy = false;
  std::filesystem::path plot;
};

struct HeadCommand {
  Source source;
  RowRange rows{0, 10};
  /// For each field of a sample; 0 is no limit.
  std::int64_t max_values = 32;
};

struct VerifyCommand {
  Source source;
};

struct BenchCommand {
  Source source;
  bool cold = false;
  std::vector<std::int64_t> batch_sizes{32, 512};
  int threads = 0;
  double seconds = 0.5;
};

struct CleanCommand {
  std::filesystem::path directory;
};

using Command = std::variant<PrintCommand, ConvertCommand, InspectCommand, HeadCommand,
                             VerifyCommand, BenchCommand, CleanCommand, UpdateCommand>;

/// Throws UsageError.
Command parse_command_line(const std::vector<std::string>& arguments);

int execute(const PrintCommand& command);
int execute(const ConvertCommand& command);
int execute(const InspectCommand& command);
int execute(const HeadCommand& command);
int execute(const VerifyCommand& command);
int execute(const BenchCommand& command);
int execute(const CleanCommand& command);
int execute(const UpdateCommand& command);

}  // namespace spmap::cli
