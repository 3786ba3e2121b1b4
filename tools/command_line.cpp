// The only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <functional>
#include <limits>

#include "commands.hpp"
#include "convert/options.hpp"
#include "core/fail.hpp"
#include "examples.hpp"
#include "spmap/spmap.hpp"

namespace spmap::cli {
namespace {

using Text = const std::string&;

constexpr std::int64_t kMaxThreads = 1024;
constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

/// An option with one value, which `take` reads or refuses. `usage` is "--name VALUE".
CLI::Option* add_value(CLI::App& app, Text usage, Text help, std::function<void(Text)> take) {
  const std::string name = usage.substr(0, usage.find(' '));
  const auto take_or_explain = [name, take = std::move(take)](Text value) {
    try {
      take(value);
    } catch (const std::runtime_error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return app.add_option_function<std::string>(name, take_or_explain, help)
      ->type_name(usage.substr(name.size() + 1));
}

void add_paths(CLI::App& app, Text name, Text help, std::vector<std::filesystem::path>& paths) {
  const auto take = [&paths](const std::vector<std::string>& values) {
    paths.assign(values.begin(), values.end());
  };
  app.add_option_function<std::vector<std::string>>(name, take, help)->required()->option_text(" ");
}

// The type of an option's member decides how its value is read.
void read_value(Text text, Io& io) {
  constexpr Io kChoices[] = {Io::mmap, Io::pread, Io::direct};
  io = kChoices[parse_choice(text, {"mmap", "pread", "direct"})];
}
void read_value(Text text, Duplicates& duplicates) {
  duplicates = parse_choice(text, {"sum", "error"}) == 0 ? Duplicates::sum : Duplicates::error;
}
void read_value(Text text, EmptyCells& empty) {
  empty = parse_choice(text, {"zero", "nan"}) == 0 ? EmptyCells::zero : EmptyCells::nan;
}
void read_value(Text text, Align& align) {
  align = parse_choice(text, {"union", "intersection"}) == 0 ? Align::union_ : Align::intersection;
}
void read_value(Text text, std::vector<std::string>& names) {
  boost::split(names, text, [](char character) { return character == ','; });
}
void read_value(Text text, std::string& format) {
  format = input_formats()[parse_choice(text, input_formats())];
}
void read_value(Text text, int& threads) {
  threads = static_cast<int>(parse_count(text, 0, kMaxThreads));
}
void read_value(Text text, std::optional<int>& base) {
  base = static_cast<int>(parse_choice(text, {"0", "1"}));
}
void read_value(Text text, std::optional<std::int64_t>& count) {
  count = parse_count(text, 0, kNoLimit);
}
void read_value(Text text, std::uint64_t& size_bytes) { size_bytes = parse_size(text); }
void read_value(Text text, std::filesystem::path& path) { path = parse_path(text); }
void read_value(Text text, std::optional<char>& delimiter) { delimiter = parse_delimiter(text); }
void read_value(Text text, std::optional<std::string>& name) { name = text; }
void read_value(Text text, std::optional<Shape>& shape) { shape = parse_shape(text); }
void read_value(Text text, std::optional<DType>& dtype) { dtype = parse_dtype(text); }

void add_source(CLI::App& app, Source& source) {
  add_paths(app, "PATH", "Files, globs or dataset directories", source.paths);
  add_value(
      app, "--io mmap|pread|direct",
      "How to read spmap files; pread suits network file systems, direct data larger than RAM",
      [&](Text v) { read_value(v, source.io); });
}

CLI::App& add_command(CLI::App& app, Text name, Text help, Text examples) {
  return *app.add_subcommand(name, help)->footer(examples);
}

template <class Value>
void add_option(CLI::App& app, const detail::OptionInfo& option, Value& value) {
  std::string help(option.help);
  if constexpr (std::is_same_v<Value, std::string>) {
    for (const std::string_view format : input_formats()) help.append(format).append(", ");
    help.resize(help.size() - 2);
  }
  add_value(app, std::string(option.usage), help, [&](Text v) {
    if (option.bit == detail::kIndexDtypeOption) parse_choice(v, {"int32", "int64"});
    read_value(v, value);
  });
}

void add_option(CLI::App& app, const detail::OptionInfo& option, bool& value) {
  const std::string flag(option.usage);
  const std::string help(option.help);
  if (value) {
    app.add_flag_callback(
        flag, [&] { value = false; }, help);
  } else {
    app.add_flag(flag, value, help);
  }
}

void add_option(CLI::App& app, const detail::OptionInfo& option, std::optional<bool>& header) {
  CLI::Option* with_header = app.add_flag_callback(
      std::string(option.usage), [&] { header = true; }, std::string(option.help));
  app.add_flag_callback(
         "--no-header", [&] { header = false; }, "The first line is data")
      ->excludes(with_header)
      ->option_text(" ");
  with_header->option_text(" ");
}

void add_convert_options(CLI::App& app, ConvertOptions& options) {
  for (const detail::OptionInfo& option : detail::kOptions) {
    if (!option.heading.empty()) app.option_defaults()->group(std::string(option.heading));
    std::visit([&](auto member) { add_option(app, option, options.*member); }, option.member);
  }
}

CLI::App& declare(CLI::App& parent, ConvertCommand& command) {
  CLI::App& app =
      add_command(parent, "convert", "Import, export, pack, merge or reshard", kConvertExamples);
  add_paths(app, "IN/OUT",
            "The inputs (- is standard input), then the target. It is spmap unless its name ends "
            "in .mtx, .libsvm, .tns, .npz, .h5ad, .parquet or .arrow",
            command.inputs);
  add_convert_options(app, command.options);
  return *app.callback([&] {
    if (command.inputs.size() < 2) throw CLI::ValidationError("both IN and OUT are required");
    command.target = command.inputs.back();
    command.inputs.pop_back();
  });
}

NamedValue parse_named(Text text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    throw UsageError(fmt::format("expected NAME=..., not {}", detail::in_quotes(text)));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

CLI::App& declare(CLI::App& parent, UpdateCommand& command) {
  CLI::App& app =
      add_command(parent, "update", "Add, replace or drop fields and annotations", kUpdateExamples);
  const auto add_repeated = [&](Text usage, Text help, std::function<void(Text)> take) {
    add_value(app, usage, help, std::move(take))->trigger_on_parse();
  };
  const auto add_names = [](Text text, std::vector<std::string>& names) {
    std::vector<std::string> more;
    read_value(text, more);
    names.insert(names.end(), more.begin(), more.end());
  };
  UpdateOptions& options = command.options;
  app.add_option_function<std::string>(
         "TARGET", [&](Text v) { command.target = v; }, "An spmap file or a dataset directory")
      ->required()
      ->option_text(" ");
  add_repeated("--field NAME=FILE",
               "A value for each sample, from an .npy file, or from spmap data: its field NAME, "
               "its only one, or as FILE:FIELD any",
               [&](Text v) { command.fields.push_back(parse_named(v)); });
  add_repeated("--fields FILE", "Every field of spmap data, but for a second x",
               [&](Text v) { command.all_fields_of.push_back(parse_path(v)); });
  add_repeated("--drop A,B", "Fields that go before any is added",
               [&, add_names](Text v) { add_names(v, options.drop); });
  add_repeated("--column-data FIELD=FILE",
               "The fields of spmap data that has a sample for each column of FIELD",
               [&](Text v) { command.column_data.push_back(parse_named(v)); });
  add_repeated("--drop-column-data FIELD=A,B", "Entries of the column data of FIELD",
               [&, add_names](Text v) {
                 const NamedValue entries = parse_named(v);
                 add_names(entries.second, options.drop_column_data[entries.first]);
               });
  add_value(app, "--attrs JSON", "An object whose keys are added; null drops one",
            [&](Text v) { options.attributes = v; });
  app.add_flag_callback(
      "--no-sync", [&] { options.sync = false; }, "Do not wait until the change is on the disk");
  return *app.callback([&] {
    if (command.fields.empty() && command.all_fields_of.empty() && command.column_data.empty() &&
        options.drop.empty() && options.drop_column_data.empty() && options.attributes.empty()) {
      throw CLI::ValidationError("there is nothing to change");
    }
  });
}

CLI::App& declare(CLI::App& parent, InspectCommand& command) {
  CLI::App& app =
      add_command(parent, "inspect", "Show the fields, shapes, types and sizes", kInspectExamples);
  CLI::Option* json = app.add_flag("--json", command.json, "Write JSON")->option_text(" ");
  app.add_flag("--stats", command.stats, "Read all samples for their lengths and value range");
  app.add_flag("--spy", command.spy, "Draw where the entries lie, in the terminal")
      ->excludes(json)
      ->option_text(" ");
  add_value(app, "--plot FILE.svg", "Draw where the entries lie, into this file", [&](Text v) {
    command.plot = v;
    // Otherwise `--plot a.spmap b.spmap` would replace data with a picture.
    if (command.plot.extension() != ".svg" && command.plot.extension() != ".SVG") {
      throw UsageError(fmt::format("{} does not end in .svg", detail::in_quotes(v)));
    }
  });
  add_source(app, command.source);
  return app;
}

CLI::App& declare(CLI::App& parent, HeadCommand& command) {
  CLI::App& app = add_command(parent, "head", "Show some samples as text", kHeadExamples);
  add_value(app, "--rows A:B", "A sample's number, or a slice as in Python; default: 0:10",
            [&](Text v) { command.rows = parse_rows(v); });
  add_value(app, "--max-values N", "For each field of a sample; default: 32; 0 shows all",
            [&](Text v) { command.max_values = parse_count(v, 0, kNoLimit); });
  add_source(app, command.source);
  return app;
}

CLI::App& declare(CLI::App& parent, VerifyCommand& command) {
  CLI::App& app =
      add_command(parent, "verify", "Check every byte, and name what is damaged", kVerifyExamples);
  add_source(app, command.source);
  return app;
}

CLI::App& declare(CLI::App& parent, BenchCommand& command) {
  CLI::App& app = add_command(parent, "bench", "Measure the open time and batch rates of your data",
                              kBenchExamples);
  app.add_flag("--cold", command.cold, "Evict the data from the page cache before each run");
  add_value(app, "--batch-size N", "Default: 32, then 512",
            [&](Text v) { command.batch_sizes = {parse_count(v, 1, kNoLimit)}; });
  add_value(app, "--threads N", "The loader's background threads; default: 0",
            [&](Text v) { command.threads = static_cast<int>(parse_count(v, 0, kMaxThreads)); });
  add_value(app, "--seconds S", "The length of each run; default: 0.5",
            [&](Text v) { command.seconds = parse_seconds(v); });
  add_source(app, command.source);
  return app;
}

CLI::App& declare(CLI::App& parent, CleanCommand& command) {
  CLI::App& app = add_command(parent, "clean", "Remove the files that a dataset no longer uses",
                              kCleanExamples);
  app.add_option_function<std::string>(
         "DIR", [&](Text v) { command.directory = v; }, "A dataset directory")
      ->required()
      ->option_text(" ");
  return app;
}

/// Breaks descriptions between words, to fit a terminal of 80 columns.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(kNameColumns); }

  std::string make_option_desc(const CLI::Option* option) const override {
    std::string text = option->get_description();
    for (std::size_t line = 0; text.size() - line > 80 - kNameColumns; ++line) {
      line = text.rfind(' ', line + 80 - kNameColumns);
      text[line] = '\n';
    }
    return text;
  }

  std::string make_option_usage(const CLI::Option* option) const override {
    const std::string name = option->get_name(/*positional=*/true);
    if (name == "IN/OUT") return "IN... OUT";  // CLI11 takes no space in a name.
    return name == "PATH" ? "PATH..." : name;
  }

 private:
  static constexpr std::size_t kNameColumns = 26;
};

}  // namespace

Command parse_command_line(const std::vector<std::string>& arguments) {
  CLI::App app("Sparse tensors in memory-mapped files.", "spmap");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("--version", fmt::format("spmap {}", version()), "Show the version");
  app.footer(kMainExamples)->require_subcommand(0, 1);

  Command commands[] = {ConvertCommand{}, InspectCommand{}, HeadCommand{},  VerifyCommand{},
                        BenchCommand{},   CleanCommand{},   UpdateCommand{}};
  const CLI::App* parsers[] = {&declare(app, std::get<ConvertCommand>(commands[0])),
                               &declare(app, std::get<InspectCommand>(commands[1])),
                               &declare(app, std::get<HeadCommand>(commands[2])),
                               &declare(app, std::get<VerifyCommand>(commands[3])),
                               &declare(app, std::get<BenchCommand>(commands[4])),
                               &declare(app, std::get<CleanCommand>(commands[5])),
                               &declare(app, std::get<UpdateCommand>(commands[6]))};
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForVersion& request) {
    return PrintCommand{fmt::format("{}\n", request.what())};
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{app.help()};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    if (chosen.empty() && !arguments.empty() && !arguments[0].starts_with('-')) {
      throw UsageError(
          fmt::format("{} is not a command\n\n{}", detail::in_quotes(arguments[0]), app.help()));
    }
    throw UsageError(fmt::format("{}\nTry `spmap {}--help`.", error.what(),
                                 chosen.empty() ? "" : chosen[0]->get_name() + ' '));
  }
  for (std::size_t position = 0; position < std::size(commands); ++position) {
    if (parsers[position]->parsed()) return std::move(commands[position]);
  }
  throw UsageError("a command is required\n\n" + app.help());
}

}  // namespace spmap::cli
