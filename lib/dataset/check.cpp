// Checking every byte and every invariant of a dataset's files. Samples are checked by gathering
// them, so what passes here is what a reader can read.

#include <algorithm>
#include <set>

#include "codec/packed.hpp"
#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "dataset/column_data.hpp"
#include "dataset/manifest.hpp"
#include "dataset/scan.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {
namespace {

constexpr std::uint64_t kCheckStepBytes = 1 << 20;

/// What is wrong, and the samples `first` to `end` that it costs, counted across the files.
struct Fault {
  Error error;
  std::int64_t first;
  std::int64_t end;
};

/// A file that this process may not or cannot read now, or that is too new, has lost nothing.
void rethrow_unless_damage(const Error& error) {
  const int number = error.system_error_number();
  const bool is_bad_medium = number == EIO || number == EBADMSG || number == EUCLEAN;
  if (error.code() == ErrorCode::unsupported || (error.code() == ErrorCode::io && !is_bad_medium)) {
    throw Error(error);
  }
}

void require_zeros(const Source& source, std::uint64_t first, std::uint64_t end) {
  std::vector<std::byte> bytes;
  for (; first < end; first += bytes.size()) {
    bytes.resize(std::min(end - first, kCheckStepBytes));
    source.read(first, bytes);
    const auto found =
        std::ranges::find_if(bytes, [](std::byte byte) { return byte != std::byte{}; });
    if (found == bytes.end()) continue;
    fail(ErrorCode::corrupt, "the padding is damaged: byte {} is not zero",
         first + static_cast<std::uint64_t>(found - bytes.begin()));
  }
}

/// Collects the faults of some files, one file at a time.
class Checker {
 public:
  explicit Checker(std::uint64_t total_bytes) : total_bytes_(total_bytes) {}

  const std::vector<Fault>& faults() const noexcept { return faults_; }

  /// Turns to the file that `open` returns, whose samples are `first` to `end` of the dataset.
  /// False if it cannot be opened, which loses them all.
  template <class Open>
  bool turn_to(const Open& open, std::int64_t first, std::int64_t end) {
    first_sample_ = first;
    try {
      const FileReader& opened = open();
      file_ = opened.reopen_unverified();
      attempt("", [&] { opened.require_no_tail(); });
      return true;
    } catch (const Error& error) {
      rethrow_unless_damage(error);
      const std::string lost =
          first == end ? "" : fmt::format(" (samples {} to {})", first, end - 1);
      faults_.push_back({Error(error.code(), error.place(), error.cause() + lost), first, end});
      return false;
    }
  }

  /// Damage to a field that `is_used` denies, which an update has dropped or replaced, costs no
  /// sample.
  template <class IsUsed>
  void check_file(const IsUsed& is_used) {
    const Metadata& metadata = file_->metadata();
    checked_.assign(metadata.blocks.size(), false);
    const View samples = metadata.is_manifest ? View() : ViewAccess::view(as_dataset());
    for (std::size_t i = 0; i < metadata.fields.size(); ++i) {
      check_annotations(metadata.fields[i]);
      if (!metadata.is_manifest && is_used(metadata.fields[i].schema.name)) check_field(samples, i);
    }
    std::uint64_t end = sizeof(Header);
    for (std::size_t i = 0; i < metadata.blocks.size(); ++i) {
      attempt("", [&] { require_zeros(file_->source(), end, metadata.blocks[i].offset); });
      if (!checked_[i]) check_block("", static_cast<BlockNumber>(i));
      end = metadata.blocks[i].offset + metadata.blocks[i].size_bytes;
    }
    attempt("", [&] { require_zeros(file_->source(), end, metadata.tables_offset); });
  }

  /// Whether the field's side files of names and column data hold what the manifest says.
  void check_side_labels(const std::shared_ptr<const Origin>& origin, const FieldInfo& field) {
    attempt(field.schema.name, [&] {
      origin->read_names(field);
      const std::optional<Dataset> data = read_column_data(origin, field.schema.name);
      if (data) in_column_data({.field = field.schema.name}, [&] { data->verify(); });
    });
  }

  Dataset as_dataset() const { return open_file({file_, file_->name()}); }

  /// Whether every sample of one field of the file is whole. `view` is that of as_dataset().
  bool check_samples(const View& view, const ViewField& field, const ScanOptions& options = {}) {
    const FieldReader& reader = view.set->reader(field.parts[0].position, 0);
    if (reader.pointers == nullptr && reader.info->entries == 0) return true;
    const std::size_t known = faults_.size();
    const Dataset data = only_field(view, field);
    const std::uint64_t size_bytes = field.parts[0].stored().size_bytes;
    std::int64_t values = 0;
    // A range that fails is cut smaller, until the samples at fault are found.
    const auto check = [&](std::int64_t first, std::int64_t end, Batch& batch) -> ChunkFinish {
      std::optional<Error> fault;
      try {
        if (!gather_chunk(ViewAccess::view(data), first, end, options, batch)) return nullptr;
        check_content(batch.fields[0].second, field.schema, first);
      } catch (const Error& error) {
        rethrow_unless_damage(error);
        if (end - first > 1) return nullptr;
        fault = placed(reader.place(), error);
      }
      return [&, first, end, fault] {
        if (fault) add_lost_sample(first_sample_ + first, *fault, faults_.size() > known);
        if (!fault) values += std::ssize(batch.fields[0].second.values);
        report(
            static_cast<std::uint64_t>(static_cast<double>(size_bytes) * static_cast<double>(end) /
                                       static_cast<double>(data.size())));
      };
    };
    scan_ranges(data, check, options);
    done_bytes_ += size_bytes;
    name_lost_samples(known);
    return faults_.size() == known &&
           attempt(field.schema.name, [&] { check_totals(reader, data.size(), values); });
  }

 private:
  /// Whether `step` passes. If not, its error is a fault that costs no sample.
  template <class Step>
  bool attempt(const std::string& field, const Step& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      rethrow_unless_damage(error);
      faults_.push_back({placed({file_->name(), field}, error), first_sample_, first_sample_});
      return false;
    }
  }

  void report(std::uint64_t more_bytes) const {
    ProgressScope::report({"verifying", done_bytes_ + more_bytes, total_bytes_});
  }

  static void check_content(const Tensor& samples, const FieldSchema& schema, std::int64_t first) {
    if (schema.kind == FieldKind::sparse && !is_canonical(samples)) {
      fail(ErrorCode::corrupt, "the indices are not ascending and unique");
    }
    if (schema.content == Content::utf8) check_utf8(samples, {first});
  }

  static void check_totals(const FieldReader& field, std::int64_t samples, std::int64_t values) {
    const Extent all = field.extent_of(0, samples);
    if (field.pointers != nullptr && (all.first != 0 || all.size != field.pointer_end)) {
      fail(ErrorCode::corrupt, "the row pointers run from {} to {}; expected 0 to {}", all.first,
           all.first + all.size, field.pointer_end);
    }
    if (values == field.info->entries) return;
    fail(ErrorCode::corrupt, "it has {} entries, but the metadata gives {}", values,
         field.info->entries);
  }

  /// Lost neighbours make one fault, with the cause of the first.
  void add_lost_sample(std::int64_t sample, const Error& error, bool field_has_faults) {
    if (field_has_faults && faults_.back().end == sample) {
      ++faults_.back().end;
    } else {
      faults_.push_back({error, sample, sample + 1});
    }
  }

  void name_lost_samples(std::size_t first_fault) {
    for (auto& [error, first, end] : std::span(faults_).subspan(first_fault)) {
      ErrorPlace place = error.place();
      place.sample = first;
      place.sample_count = end - first;
      error = Error(error.code(), std::move(place), error.cause());
    }
  }

  void check_annotations(const FieldInfo& field) {
    for (const BlockNumber block : {field.column_names, field.category_names, field.column_data}) {
      if (block == kNoBlock) continue;
      checked_[static_cast<std::size_t>(block)] = true;
      const auto read = [&] {
        if (block == field.column_data) return verify_column_data(file_, field);
        file_->read_names(field, block);
      };
      if (attempt(field.schema.name, read)) check_block(field.schema.name, block);
    }
  }

  void check_field(const View& view, std::size_t position) {
    const FieldInfo& field = file_->metadata().fields[position];
    const bool is_whole = check_samples(view, view.fields[position]);
    for (const BlockNumber block : {field.pointers, field.indices, field.values}) {
      if (block == kNoBlock) continue;
      checked_[static_cast<std::size_t>(block)] = true;
      if (is_whole) check_block(field.schema.name, block, kRecordPaddingBytes);
    }
    if (field.encoding != Encoding::packed || !is_whole) return;
    const Block& records = file_->block(field.values);
    const std::uint64_t end = records.bytes_of(0, records.size_bytes()).end;
    attempt(field.schema.name,
            [&] { require_zeros(file_->source(), end - kRecordPaddingBytes, end); });
  }

  /// Only the last `unread_bytes` need be read, if the samples have covered the rest.
  void check_block(const std::string& field, BlockNumber number,
                   std::uint64_t unread_bytes = UINT64_MAX) {
    const Block& block = file_->block(number);
    for (std::uint64_t done = block.size_bytes() - std::min(unread_bytes, block.size_bytes());
         done < block.size_bytes(); done += kCheckStepBytes) {
      const std::uint64_t size_bytes = std::min(kCheckStepBytes, block.size_bytes() - done);
      if (!attempt(field, [&] { Fetcher().fetch(block, done, size_bytes); })) return;
      report(0);
    }
    attempt(field, [&] {
      if (block.table_is_whole()) return;
      fail(ErrorCode::corrupt, "the checksum table of block {} does not match its hash", number);
    });
  }

  std::uint64_t total_bytes_;
  std::uint64_t done_bytes_ = 0;
  std::vector<Fault> faults_;

  // Of the file that is being checked.
  std::shared_ptr<const FileReader> file_;
  std::int64_t first_sample_ = 0;
  std::vector<bool> checked_;  // For each block.
};

bool none(std::string_view /*field*/) { return false; }
bool all(std::string_view /*field*/) { return true; }

void check_manifest(Checker& checker, const Origin& origin, CheckReport& report) {
  const std::size_t known = checker.faults().size();
  const auto manifest = [&]() -> const FileReader& { return *origin.head; };
  if (checker.turn_to(manifest, 0, 0)) checker.check_file(none);
  if (checker.faults().size() != known || origin.remote) return;
  // What was appended since the dataset was opened is not left over.
  const std::filesystem::path& directory = origin.directory->path();
  const auto current = open_manifest(directory, origin.name, {.map = false});
  UnlistedFiles unlisted = find_unlisted(directory, (current ? current : origin.head)->metadata(),
                                         LockNotes::read_in(directory));
  std::ranges::move(unlisted.leftovers, std::back_inserter(report.leftovers));
  std::ranges::move(unlisted.strangers, std::back_inserter(report.unlisted_shards));
}

/// `first` is the number of the origin's first sample.
void check_side_files(Checker& checker, const std::shared_ptr<const Origin>& origin,
                      std::int64_t first) {
  const Metadata& manifest = origin->head->metadata();
  bool has_whole_labels = manifest.update.has_value();
  for (FileNumber number = 0; number < std::ssize(manifest.side_files()); ++number) {
    const bool has_values = !manifest.side_file(number).fields.empty();
    const std::size_t known = checker.faults().size();
    std::unique_ptr<const FileReader> file;
    const auto open = [&]() -> const FileReader& {
      return *(file = origin->open_side_file(number));
    };
    if (checker.turn_to(open, first,
                        first + (has_values ? manifest.side_file(number).samples : 0))) {
      checker.check_file(has_values ? all : none);
    }
    has_whole_labels = has_whole_labels && (has_values || checker.faults().size() == known);
  }
  const auto head = [&]() -> const FileReader& { return *origin->head; };
  if (!has_whole_labels || !checker.turn_to(head, 0, 0)) return;
  for (const FieldInfo& field : manifest.fields) checker.check_side_labels(origin, field);
}

std::vector<Fault> find_faults(const ShardSet& set, CheckReport& report) {
  const auto& shards = set.contents().shards;
  std::uint64_t total_bytes = 0;
  for (const auto& shard : shards) total_bytes += shard->info().size_bytes;
  for (const auto& origin : set.contents().origins) {
    for (const ShardEntry& file : origin->head->metadata().side_files())
      total_bytes += file.size_bytes;
  }
  set.open_remote_shards(0, shards.size());
  Checker checker(total_bytes);
  std::size_t next = 0;
  for (const auto& origin : set.contents().origins) {
    const Metadata& head = origin->head->metadata();
    if (origin->is_directory()) check_manifest(checker, *origin, report);
    check_side_files(checker, origin, set.first_sample_of(next));
    for (std::size_t own = 0; own < (origin->is_directory() ? origin->shards.size() : 1);
         ++own, ++next) {
      const auto is_in_shard = [&](const FieldInfo& field) { return field.is_in_shard(own); };
      const auto is_used = [&](std::string_view name) {
        return !head.update || (head.find(name) != nullptr && is_in_shard(*head.find(name)));
      };
      const auto shard = [&]() -> const FileReader& { return shards[next]->reader(); };
      const std::size_t end = next + (std::ranges::any_of(head.fields, is_in_shard) ? 1 : 0);
      if (checker.turn_to(shard, set.first_sample_of(next), set.first_sample_of(end))) {
        checker.check_file(is_used);
      }
    }
  }
  return checker.faults();
}

/// The files of assigned fields are checked too, unless they are among those before.
std::vector<Fault> find_faults(const View& view, CheckReport& report) {
  std::vector<Fault> faults;
  std::set<const Origin*> checked;
  for (const auto& set : view.sets()) {
    const auto& origins = set->contents().origins;
    const std::size_t known = checked.size();
    for (const auto& origin : origins) checked.insert(origin.get());
    if (checked.size() == known) continue;
    // The files of an updated field are only some of its directory's.
    const bool is_one_directory = origins.size() == 1 && origins[0]->is_directory();
    const auto whole =
        is_one_directory && set != view.set ? ViewAccess::view(dataset_in(origins[0])).set : set;
    std::ranges::move(find_faults(*whole, report), std::back_inserter(faults));
  }
  return faults;
}

/// One error with the place of the first fault, which lists the first `most_shown`.
void throw_if_any(const std::vector<Fault>& faults, std::size_t most_shown) {
  if (faults.empty()) return;
  std::string cause = faults[0].error.cause();
  for (std::size_t i = 1; i < std::min(faults.size(), most_shown); ++i) {
    cause.append("\n").append(faults[i].error.what());
  }
  if (faults.size() > most_shown) cause += fmt::format("\nand {} more", faults.size() - most_shown);
  throw Error(ErrorCode::corrupt, faults[0].error.place(), std::move(cause));
}

}  // namespace

void verify_field_of_one_file(const FieldPart& field) {
  Checker checker(field.stored().size_bytes);
  const auto file = [&]() -> const FileReader& {
    return field.set->contents().shards[0]->reader();
  };
  if (checker.turn_to(file, 0, 0)) {
    const Dataset data = checker.as_dataset();
    const View& own = ViewAccess::view(data);
    checker.check_samples(own, own.fields[own.position_of(field.stored().info.schema.name)],
                          {.keep_mapped = true});
  }
  throw_if_any(checker.faults(), 1);
}

}  // namespace detail

CheckReport Dataset::check() const {
  CheckReport report;
  for (const auto& [error, first, end] : detail::find_faults(*view_, report)) {
    report.damage.push_back({error.field(), first, end, error.what()});
  }
  return report;
}

void Dataset::verify() const {
  CheckReport unused;
  detail::throw_if_any(detail::find_faults(*view_, unused), 10);
}

}  // namespace spmap
