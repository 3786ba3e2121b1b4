#include "convert/driver/spmap_input.hpp"

#include <algorithm>
#include <utility>

#include "convert/driver/detect_format.hpp"
#include "core/fail.hpp"
#include "core/structure.hpp"
#include "dataset/prefetcher.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

class SpmapImport {
 public:
  SpmapImport(const Input& input, const ConvertOptions& options, ImportSink& sink,
              ImportWriter& writer)
      : data_(open_spmap_input(input, options.io)),
        fields_(data_.fields()),
        tensor_(tensor_field(data_, options.matrix)),
        options_(options),
        sink_(sink),
        writer_(writer) {}

  void run(std::vector<Damage>& lost) {
    const std::vector<Damage> damage =
        options_.skip_damaged ? find_damage() : std::vector<Damage>();
    begin(damage.empty());
    for (const Field& field : fields_) copy_names(field);
    writer_.add_attributes(data_.attributes());
    if (!data_.has_sample_axis()) {
      copy_vector();
      return;
    }
    std::int64_t next = 0;
    for (const Damage& part : damage) {
      copy_samples(next, part.first_sample);
      next = std::max(next, part.last_sample);
      lost.push_back(part);
    }
    copy_samples(next, data_.size());
  }

 private:
  /// That which costs samples, in their order.
  std::vector<Damage> find_damage() const {
    std::vector<Damage> damage = data_.check().damage;
    std::erase_if(damage, [&](const Damage& part) {
      const bool is_harmless = part.first_sample == part.last_sample;
      if (is_harmless) sink_.note_assumed("no sample is lost through this: " + part.message);
      return is_harmless;
    });
    std::ranges::stable_sort(damage, {}, &Damage::first_sample);
    return damage;
  }

  void begin(bool copies_all) {
    ImportPlan plan{.has_sample_axis = data_.has_sample_axis()};
    if (copies_all) plan.samples = data_.size();
    for (const Field& field : fields_) {
      plan.schema.push_back(field.schema());
      if (!options_.transpose) plan.schema.back().sample_shape = growing_shape(field);
    }
    const auto tensor = std::ranges::find(plan.schema, tensor_.name(), &FieldSchema::name);
    if (options_.transpose) {
      std::iter_swap(plan.schema.begin(), tensor);
    } else {
      writer_.choose_tensor(static_cast<std::size_t>(tensor - plan.schema.begin()));
    }
    sink_.begin(std::move(plan));
  }

  void copy_names(const Field& field) {
    try {
      if (field.name() == tensor_.name()) {
        sink_.set_column_names(field.column_names());
      } else if (!options_.transpose) {
        writer_.set_column_names_of(field.name(), field.column_names());
      }
      sink_.set_category_names(field.name(), field.category_names());
    } catch (const Error& error) {
      if (!options_.skip_damaged || error.code() != ErrorCode::corrupt) throw;
      sink_.note_left_out(fmt::format("the damaged names of {}", in_quotes(field.name())));
    }
  }

  void copy_vector() {
    const Tensor vector = tensor_.load(true);
    std::vector<std::int64_t> indptr{0, std::ssize(vector.values)};
    sink_.extend({{tensor_.name(), Tensor::csr({1, vector.shape[0]}, std::move(indptr),
                                               vector.indices, vector.values)}});
  }

  // The size of samples is known only once they are read, so batches grow slowly and shrink at
  // once.
  void copy_samples(std::int64_t first, std::int64_t end) {
    constexpr std::uint64_t kMaxBatchSamples = 8192;
    std::uint64_t count = 1;
    while (first < end) {
      const std::int64_t last = std::min(end, first + static_cast<std::int64_t>(count));
      Batch batch;
      for (const Field& field : fields_)
        batch.fields.emplace_back(field.name(), field.view(first, last));
      sink_.extend(batch);
      const std::uint64_t size_bytes = size_bytes_of(batch, 0, batch.samples()) + 1;
      count = std::clamp<std::uint64_t>(count * sink_.batch_bytes() / 2 / size_bytes, 1,
                                        std::min(2 * count, kMaxBatchSamples));
      // The last batch's too, since a page that two share is released with neither.
      Prefetcher(data_).release(std::exchange(released_, first), last, false);
      first = last;
      ProgressScope::report(
          {"copying", static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(data_.size())});
    }
  }

  Dataset data_;
  std::vector<Field> fields_;
  Field tensor_;
  const ConvertOptions& options_;
  ImportSink& sink_;
  ImportWriter& writer_;
  std::int64_t released_ = 0;
};

}  // namespace

Dataset open_spmap_input(const Input& input, Io io) {
  std::optional<Dataset> data;
  with_seekable_path(input,
                     [&](const std::filesystem::path& path) { data = open(path, {.io = io}); });
  return std::move(data).value();
}

Format spmap_format() {
  const auto detect = [](const Input& input, std::string_view head) {
    if (input.is_directory()) {
      return is_dataset_directory(input.path()) ? Evidence::likely : Evidence::none;
    }
    if (head.starts_with("\x89SPM")) return Evidence::certain;
    // The reader tells a damaged file from a foreign one.
    return format_extension(input.path()) == ".spmap" ? Evidence::weak : Evidence::none;
  };
  return {.name = "spmap",
          .detect = detect,
          .import = [](const ImportJob&) {},
          .input_options = kMatrixOption | kSkipDamagedOption,
          .extensions = ".spmap",
          .output_options = kIndexDtypeOption | kStorageOptions,
          .open = open_spmap_input};
}

void import_spmap(const Input& input, const ConvertOptions& options, ImportSink& sink,
                  ImportWriter& writer, ConvertSummary& summary) {
  SpmapImport(input, options, sink, writer).run(summary.lost);
}

}  // namespace spmap::detail
