#include "write/file_writer.hpp"

#include <algorithm>

#include "core/schema.hpp"
#include "io/pending_file.hpp"

namespace spmap::detail {
namespace {

/// The field that is likely the largest. It depends on the schema alone, so that the same content
/// gives the same bytes however it arrives.
std::size_t choose_leading_field(const Schema& schema) {
  const auto likely_size = [](const FieldSchema& field) {
    const bool dense = field.kind == FieldKind::dense;
    return std::tuple(field.kind == FieldKind::sparse, !dense, dense ? unit_size(field) : 0);
  };
  return static_cast<std::size_t>(std::ranges::max_element(schema, {}, likely_size) -
                                  schema.begin());
}

class SingleFile : public Destination {
 public:
  void append(const WritePlan& plan, const EncodedBatch& batch) override {
    writer(plan).append(batch, 0, batch.front().rows.samples());
  }

  WriteSummary finish(const WritePlan& plan, const Annotations& annotations) override {
    const WrittenFile written = writer(plan).finish(annotations);
    publish(plan);
    return {written.metadata.samples, written.header.file_size, {}};
  }

 private:
  virtual Output& output() = 0;
  virtual void publish(const WritePlan& plan) = 0;

  FileWriter& writer(const WritePlan& plan) {
    if (!writer_) writer_.emplace(plan, output());
    return *writer_;
  }

  std::optional<FileWriter> writer_;
};

class FileOnDisk final : public SingleFile {
 public:
  FileOnDisk(const std::filesystem::path& path, bool sync)
      : pending_(path), output_(pending_.file(), sync) {}

 private:
  Output& output() override { return output_; }
  void publish(const WritePlan& plan) override { pending_.publish(plan.options.sync); }

  PendingFile pending_;
  Output output_;
};

class FileInMemory final : public SingleFile {
 public:
  explicit FileInMemory(std::vector<std::byte>& bytes) : bytes_(bytes) {}

 private:
  Output& output() override { return output_; }
  void publish(const WritePlan& /*plan*/) override { bytes_ = output_.take_bytes(); }

  std::vector<std::byte>& bytes_;
  Output output_;
};

}  // namespace

FileWriter::FileWriter(const WritePlan& plan, Output& output)
    : plan_(plan),
      spill_(plan.scratch_target),
      blocks_(output, spill_, plan.options.threads),
      leading_field_(choose_leading_field(plan.options.schema)) {
  for (const FieldSchema& field : plan.options.schema) {
    fields_.emplace_back(plan, field, blocks_, spill_, fields_.size() == leading_field_);
  }
}

void FileWriter::append(const EncodedBatch& batch, std::int64_t first, std::int64_t last) {
  for (std::size_t i = 0; i < fields_.size(); ++i) fields_[i].append(batch[i], first, last);
  samples_ += last - first;
}

WrittenFile FileWriter::finish(const Annotations& annotations) {
  Metadata metadata{.samples = samples_,
                    .has_sample_axis = plan_.has_sample_axis,
                    .fields = std::vector<FieldInfo>(fields_.size()),
                    .attributes = annotations.attributes == "{}" ? "" : annotations.attributes};
  for (std::size_t step = 0; step < fields_.size(); ++step) {
    const std::size_t i = (leading_field_ + step) % fields_.size();
    metadata.fields[i] = fields_[i].finish(annotations.widths.empty() ? 0 : annotations.widths[i]);
    if (!annotations.names.empty()) blocks_.add_names(annotations.names[i], metadata.fields[i]);
  }
  const Header header = blocks_.finish(metadata);
  return {header, std::move(metadata)};
}

std::unique_ptr<Destination> make_file_destination(const std::filesystem::path& path, bool sync) {
  return std::make_unique<FileOnDisk>(path, sync);
}

std::unique_ptr<Destination> make_memory_destination(std::vector<std::byte>& bytes) {
  return std::make_unique<FileInMemory>(bytes);
}

}  // namespace spmap::detail
