// spmap files and datasets as input: copies every field, name and attribute to the sink, which is
// how they are packed, merged, resharded and salvaged.

#include <algorithm>
#include <utility>

#include "convert/driver/import.hpp"
#include "convert/input/places.hpp"
#include "core/fail.hpp"
#include "core/threads.hpp"
#include "dataset/manifest.hpp"
#include "remote/scope.hpp"

namespace spmap::detail {
namespace {

constexpr std::string_view kSpmapStart = "\x89SPM";

Evidence detect_spmap(const Input& input, std::string_view head) {
  if (input.is_directory()) {
    const std::filesystem::path manifest = input.path() / kManifestName;
    if (kind_of_guess(manifest) == PathKind::missing) return Evidence::none;
    // Other formats would list the folder, which a store may not allow.
    const bool is_sure = is_url(manifest) && InputStream::open(manifest).peek(4) == kSpmapStart;
    return is_sure ? Evidence::certain : Evidence::likely;
  }
  if (head.starts_with(kSpmapStart)) return Evidence::certain;
  // The reader tells a damaged file from a foreign one.
  return format_extension(input.path()) == ".spmap" ? Evidence::weak : Evidence::none;
}

Dataset open_spmap(const Input& input, const OpenOptions& options) {
  if (input.data()) return *input.data();
  if (is_url(input.path()) && (input.is_directory() || input.is_plain_file())) {
    input.release();
    return open(input.path(), options);
  }
  std::optional<Dataset> data;
  with_seekable_path(input, [&](const auto& path) { data = open(path, options); });
  return std::move(data).value();
}

/// The damage that costs samples, in their order. The rest is only noted.
std::vector<Damage> find_lost_samples(const Dataset& data, ImportSink& sink) {
  std::vector<Damage> damage = data.check().damage;
  std::erase_if(damage, [&](const Damage& part) {
    const bool is_harmless = part.first_sample == part.last_sample;
    if (is_harmless) sink.note_assumed("no sample is lost through this: " + part.message);
    return is_harmless;
  });
  std::ranges::stable_sort(damage, {}, &Damage::first_sample);
  return damage;
}

void copy_annotations(const Field& field, bool is_tensor, const ImportJob& job) {
  const auto unless_damaged = [&](std::string_view what, const auto& copy) {
    try {
      copy();
    } catch (const Error& error) {
      if (!job.options.skip_damaged || error.code() != ErrorCode::corrupt) throw;
      job.sink.note_left_out(fmt::format("the damaged {} of {}", what, in_quotes(field.name())));
    }
  };
  unless_damaged("names", [&] {
    if (is_tensor) return job.sink.set_column_names(field.column_names());
    job.sink.set_other_column_names(field.name(), field.column_names());
  });
  unless_damaged("names",
                 [&] { job.sink.set_category_names(field.name(), field.category_names()); });
  unless_damaged("column data", [&] {
    const Dataset data = field.column_data();
    // A copy finds any damage now, and keeps no file open.
    if (!data.fields().empty()) job.sink.set_column_data(field.name(), restore(serialize(data)));
  });
}

void import_spmap(const ImportJob& job) {
  const Dataset data = open_spmap(
      job.input, {.io = job.options.io, .allow_trailing_bytes = job.options.skip_damaged});
  if (data.fields().empty() && data.size() == 0 && !job.options.matrix) {
    job.sink.begin({.samples = 0});
    return job.sink.add_attributes(data.attributes());
  }
  const Field tensor = tensor_field(data, job.options.matrix);
  std::vector<Damage> lost;
  if (job.options.skip_damaged) lost = find_lost_samples(data, job.sink);

  ImportPlan plan{.has_sample_axis = data.has_sample_axis()};
  if (lost.empty()) plan.samples = data.size();
  for (const Field& field : data.fields()) {
    if (field.name() == tensor.name()) plan.tensor = plan.schema.size();
    plan.schema.push_back(field.schema());
    if (!job.options.transpose) plan.schema.back().sample_shape = growing_shape(field);
    if (field.kind() == FieldKind::sparse && !field.schema().sample_shape.empty()) {
      plan.least_widths[field.name()] = field.schema().sample_shape[0];
    }
  }
  job.sink.begin(std::move(plan));
  for (const Field& field : data.fields())
    copy_annotations(field, field.name() == tensor.name(), job);
  job.sink.add_attributes(data.attributes());

  const auto copy = [&](const Dataset& samples) {
    const auto pass_on = [&](std::int64_t, const Batch& batch) { job.sink.extend(batch); };
    scan(samples, pass_on, copying_options(job.options));
  };
  // A lone tensor of rank 1 has no intact part, so its damage is an error all the same.
  if (lost.empty() || !data.has_sample_axis()) return copy(data);
  std::int64_t next = 0;
  for (const Damage& part : lost) {
    if (next < part.first_sample) copy(data.slice(next, part.first_sample));
    next = std::max(next, part.last_sample);
    job.sink.note_lost(part);
  }
  copy(data.slice(next, data.size()));
}

}  // namespace

Format spmap_format() {
  return {.name = "spmap",
          .detect = detect_spmap,
          .import = import_spmap,
          .input_options = kMatrixOption | kSkipDamagedOption | kKeepOption,
          .extensions = ".spmap",
          .output_options = kIndexDtypeOption | kStorageOptions,
          .open = open_spmap};
}

std::size_t tensor_position(const Schema& schema) {
  auto found = std::ranges::find(schema, kTensorField, &FieldSchema::name);
  if (found == schema.end())
    found = std::ranges::find(schema, FieldKind::sparse, &FieldSchema::kind);
  return found == schema.end() ? 0 : static_cast<std::size_t>(found - schema.begin());
}

Field tensor_field(const Dataset& data, const std::optional<std::string>& matrix) {
  if (matrix) return data[*matrix];
  const Schema schema = data.schema();
  return data[schema.empty() ? kTensorField : schema[tensor_position(schema)].name];
}

Field earlier_tensor(const Dataset& data, const ConvertOptions& options) {
  const bool names_field = options.matrix && data.contains(*options.matrix);
  return tensor_field(data, names_field ? options.matrix : std::nullopt);
}

Shape growing_shape(const Field& field) {
  Shape shape = field.schema().sample_shape;
  if (field.has_open_width()) shape[0] = kAnySize;
  return shape;
}

ScanOptions copying_options(const ConvertOptions& options) {
  // A scan holds two chunks for each thread, and a chunk may be four times the size asked for.
  const auto threads = static_cast<std::size_t>(thread_count(options.threads));
  const std::size_t chunk_bytes = options.memory_bytes / 4 / (2 * threads) / 4;
  return {.chunk_bytes = std::clamp<std::size_t>(chunk_bytes, 4 << 10, 1 << 20),
          .threads = options.threads,
          .activity = "copying"};
}

bool is_dataset_directory(const std::filesystem::path& path) {
  return kind_of_place(path) == PathKind::directory &&
         kind_of_guess(path / kManifestName) != PathKind::missing;
}

}  // namespace spmap::detail
