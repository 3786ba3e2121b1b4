#include <algorithm>

#include "codec/harness.hpp"
#include "fuzz/targets.hpp"
#include "layout/forgery.hpp"
#include "support/storage.hpp"

namespace spmap::test {
namespace {

/// Reads in every way. Only a dataset in which check() finds damage may refuse a read.
bool read_everything(const Dataset& data) {
  const bool is_sound = data.check().damage.empty();
  const auto attempt = [&](const std::function<void()>& read) {
    const std::optional<Error> error = error_of(read);
    require_that(!error || !is_sound, error ? error->what() : "");
  };
  // Enough of them for packed samples to be decoded before they are counted.
  Numbers rows = range(0, data.size() == 0 ? 0 : 16);
  for (std::int64_t& row : rows) row %= data.size();
  if (!rows.empty()) rows.push_back(data.size() - 1);

  for (const Field& field : data.fields()) {
    attempt([&] { field.column_names(), field.category_names(); });
    attempt([&] { field.load(true); });
    // Column data has an item for every column, and a field may claim to have 2^63.
    if (const Shape& shape = field.schema().sample_shape; shape.empty() || shape[0] < 10'000) {
      attempt([&] {
        for (const Field& entry : field.column_data().fields())
          entry.load(true), entry.category_names();
      });
    }
    if (!data.has_sample_axis()) continue;
    attempt([&] {
      const Tensor batch = field.gather(rows);
      // The writer checks a tensor's structure with code of its own.
      if (is_sound) serialize(batch, {.threads = 1});
    });
    attempt([&] { field.view(data.size() / 2, data.size()); });
    if (field.kind() != FieldKind::sparse) continue;
    attempt([&] { field.gather(rows, {.layout = Layout::coo}); });
    error_of([&] { field.sum(); });
    if (std::ranges::all_of(field.schema().sample_shape, [](auto size) { return size < 6; })) {
      attempt([&] { field.gather(rows, {.layout = Layout::dense}); });
    }
  }
  return is_sound;
}

Bytes with_valid_checksums(Bytes bytes) {
  repair_checksums(bytes);
  return bytes;
}

bool open_and_read(const std::function<Dataset()>& opener) {
  std::optional<Dataset> data;
  return !error_of([&] { data = opener(); }) && read_everything(*data);
}

}  // namespace

bool fuzz_file(const Bytes& input) {
  const Bytes file = with_valid_checksums(input);
  return open_and_read([&] { return restore(file); });
}

bool fuzz_manifest(const Bytes& input) {
  static const TempDir directory;
  if (std::filesystem::is_empty(directory.path())) {
    for (const char* name : {"names.dataset.spmap", "column-data.dataset.spmap",
                             "hints.dataset.spmap", "side-files.updated.spmap"}) {
      std::filesystem::copy(
          source_dir() / "format/golden" / name, directory.path(),
          std::filesystem::copy_options::recursive | std::filesystem::copy_options::skip_existing);
    }
  }
  write_file(directory / "MANIFEST", with_valid_checksums(input));
  // With pread the sanitizer sees the bounds of every buffer, which it cannot in a mapping.
  const auto reads = [&](const std::string& digest) {
    return open_and_read(
        [&] { return open(directory.path(), {.io = Io::pread, .digest = digest}); });
  };
  reads("6666ff65afe105e13a46325f2a56e27a");  // That of side-files.updated.spmap before its append.
  return reads("");
}

bool fuzz_packed(const Bytes& input) {
  if (input.size() < 2) return false;
  const DType dtype = kAllDTypes.at(std::to_integer<std::size_t>(input[0]) % kAllDTypes.size());
  const std::int64_t sample_size = INT64_MAX >> (63 - std::to_integer<int>(input[1]) % 64);
  const Bytes record(input.begin() + 2, input.end());

  const std::optional<SampleEntries> expected = reference_decode(record, dtype, sample_size);
  testing::AssertionResult result = decodes_to(record, dtype, sample_size, expected);
  if (result && expected) {
    result = decodes_to(encode_sample(*expected, dtype), dtype, sample_size, expected);
  }
  require_that(static_cast<bool>(result), result.message());
  return expected.has_value();
}

}  // namespace spmap::test
