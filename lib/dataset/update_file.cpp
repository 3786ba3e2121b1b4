#include "dataset/update_file.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "dataset/column_data.hpp"
#include "dataset/remote_commit.hpp"
#include "dataset/view.hpp"
#include "io/file_lock.hpp"
#include "io/pending_file.hpp"
#include "remote/scope.hpp"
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
    // Each step waits for a store's answer.
    const std::uint64_t step_bytes = source.source().is_uncached() ? 32 << 20 : 2 << 20;
    if (number == kNoBlock) return kNoBlock;
    const Block& block = source.block(number);
    for (std::uint64_t done = 0; done < block.size_bytes(); done += step_bytes) {
      const std::uint64_t size_bytes = std::min(step_bytes, block.size_bytes() - done);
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

/// Writes the new file into `pending`. False if the object is no longer `version`.
bool write_from_version(const std::filesystem::path& url, const ObjectVersion& version,
                        const PendingFile& pending,
                        const std::function<UpdatePlan(const Dataset& stored)>& plan_for) try {
  const Dataset stored = open(url);
  const Origin& origin = *ViewAccess::view(stored).set->contents().origins[0];
  if (origin.is_directory()) refuse_changed_samples(url);
  if (!has_header(version, origin.head->header())) return false;
  UpdatedFile(*origin.head, pending.file(), url, false).write(plan_for(stored));
  return true;
} catch (const Error& error) {
  if (!concerns_data(error)) throw;
  const auto now = ObjectStore::current(url)->read_version(url, sizeof(Header));
  if (now && now->first_bytes == version.first_bytes) throw;
  return false;
}

/// With no lock to wait for, it begins again whenever another update has come first.
void update_object(const std::filesystem::path& url,
                   const std::function<UpdatePlan(const Dataset& stored)>& plan_for) {
  const std::shared_ptr<ObjectStore> store = ObjectStore::current(url);
  for (ConflictBackOff back_off(url);;) {
    const std::optional<ObjectVersion> version = store->read_version(url, sizeof(Header));
    if (!version) refuse_changed_samples(url);
    const PendingFile pending(PendingFile::Unpublished(), url);
    if (write_from_version(url, *version, pending, plan_for)) {
      Header written;
      pending.file().read_at(0, std::as_writable_bytes(std::span(&written, 1)));
      const auto is_there = [&] {
        try {
          const auto now = store->read_version(url, sizeof(Header));
          return now && has_header(*now, written);
        } catch (const Error& error) {
          fail_without_answer(url, error);
        }
      };
      bool is_accepted = false;
      try {
        is_accepted =
            store->upload_if(pending.current_path(), url, version->tag) == UploadAnswer::accepted;
      } catch (const Error& error) {
        if (!leaves_outcome_open(error)) throw;
        if (is_there()) return;
        fail_without_answer(url, error);
      }
      if (is_accepted || is_there()) return;
    }
    back_off.pause(version->tag);
  }
}

}  // namespace

void update_file(const std::filesystem::path& path, bool sync,
                 const std::function<UpdatePlan(const Dataset& stored)>& plan_for) {
  if (is_url(path)) return update_object(path, plan_for);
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
