#include "dataset/update_file.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "dataset/column_data.hpp"
#include "dataset/view.hpp"
#include "io/file_lock.hpp"
#include "io/pending_file.hpp"
#include "spmap/progress.hpp"
#include "write/block_writer.hpp"

namespace spmap::detail {
namespace {

class UpdatedFile {
 public:
  UpdatedFile(const FileReader& old, const File& file, const std::filesystem::path& path, bool sync)
      : old_(old), spill_(absolute_path(path)), blocks_(&file, spill_, sync, 1) {}

  void write(const UpdatePlan& plan) {
    Metadata metadata{.samples = old_.metadata().samples,
                      .has_sample_axis = old_.metadata().has_sample_axis,
                      .attributes = plan.attributes};
    for (const PlannedField& planned : plan.fields) {
      const FileReader& source = planned.values == nullptr ? old_ : *planned.values->scratch;
      FieldInfo& field = metadata.fields.emplace_back(*source.metadata().find(planned.name));
      if (field.encoding == Encoding::packed) {
        metadata.record_features |= source.metadata().record_features;
      }
      at_place({.field = planned.name}, [&] {
        for (BlockNumber* block : {&field.values, &field.indices, &field.pointers}) {
          *block = copy_block(source, *block);
        }
        write_labels(planned, field);
      });
    }
    blocks_.finish(metadata);
  }

 private:
  void write_labels(const PlannedField& planned, FieldInfo& field) {
    if (planned.values == nullptr) {
      field.column_names = copy_block(old_, field.column_names);
      field.category_names = copy_block(old_, field.category_names);
    } else {
      field.schema = planned.schema;
      field.open_width = planned.open_width;
      blocks_.add_names(planned.names, field);
    }
    if (planned.column_data) {
      blocks_.add_column_data(encode_column_data(*planned.column_data), field);
    } else {
      field.column_data = copy_block(old_, old_.metadata().find(planned.name)->column_data);
    }
  }

  /// Each piece is verified on the way, so that damage never gets a fresh checksum.
  BlockNumber copy_block(const FileReader& source, BlockNumber number) {
    constexpr std::uint64_t kStepBytes = 2 << 20;
    if (number == kNoBlock) return kNoBlock;
    const Block& block = source.block(number);
    for (std::uint64_t done = 0; done < block.size_bytes(); done += kStepBytes) {
      const std::uint64_t size_bytes = std::min(kStepBytes, block.size_bytes() - done);
      Fetcher fetcher;
      blocks_.append({fetcher.fetch(block, done, size_bytes), size_bytes});
      const SourceRange copied = block.bytes_of(done, size_bytes);
      source.source().hint(Source::Hint::release, copied.first, copied.end);
      ProgressScope::report({"copying", blocks_.size_bytes(), 0});
    }
    return blocks_.end_block();
  }

  const FileReader& old_;
  SpillFile spill_;
  BlockWriter blocks_;
};

}  // namespace

void update_file(const std::filesystem::path& path, bool sync,
                 const std::function<UpdatePlan(const Dataset& stored)>& plan_for) {
  const FileLock lock(path);
  const Dataset stored = open(path, {.io = Io::pread});
  const Origin& origin = *ViewAccess::view(stored).set->contents().origins[0];
  if (origin.is_directory()) refuse_changed_samples(path);
  const UpdatePlan plan = plan_for(stored);
  PendingFile pending(path);
  UpdatedFile(*origin.head, pending.file(), path, sync).write(plan);
  // save() takes no lock, so look for its file as late as can be: after the long wait for the disk.
  if (sync) pending.file().sync();
  if (!lock.is_unchanged()) refuse_changed_samples(path);
  pending.publish(sync);
}

void refuse_changed_samples(const std::filesystem::path& path) {
  fail(ErrorCode::invalid_argument, {.file = path.string()},
       "another writer changed the samples during the update, so nothing was updated; open it "
       "again, and give values for the samples that it has now");
}

}  // namespace spmap::detail
