// Usage: make_golden DIRECTORY. Adds the golden files that are missing, and never replaces one.

#include <cmath>
#include <cstdio>

#include "golden/contents.hpp"
#include "spmap/update.hpp"
#include "support/random.hpp"

namespace spmap::test {
namespace {

namespace fs = std::filesystem;

void add_field(Contents& contents, const std::string& name, const Tensor& tensor,
               Content content = Content::numbers) {
  contents.batch.fields.emplace_back(name, tensor);
  contents.schema.push_back(FieldSchema::of(name, tensor));
  contents.schema.back().content = content;
}

Contents sparse_of_every_type_and_rank() {
  Random random(1);
  Contents contents;
  int rank = 0;
  for (const DType dtype : kAllDTypes) {
    const Shape shape = random.shape(6, 1 + rank++ % 8);
    const int percent = static_cast<int>(1 + 40 * 100 / (product(shape) + 40));
    add_field(contents, std::string(name_of(dtype)), random.sparse(shape, dtype, percent).csr());
  }
  return contents;
}

Contents dense_and_ragged_of_every_type() {
  Random random(2);
  Contents contents;
  const std::vector<Shape> shapes{{}, {3}, {2, 1, 2}};
  for (const DType dtype : kAllDTypes) {
    Shape shape = shapes[static_cast<std::size_t>(dtype) % shapes.size()];
    add_field(contents, "ragged " + std::string(name_of(dtype)), random.ragged(3, dtype, shape));
    shape.insert(shape.begin(), 3);
    add_field(contents, "dense " + std::string(name_of(dtype)), random.dense(shape, dtype));
  }
  return contents;
}

/// For each type, samples that call for each way in which a packed record holds values.
Contents packed_modes() {
  constexpr std::int64_t kEntries = 19;
  Random random(3);
  Contents contents;
  Numbers indices;
  for (int sample = 0; sample < 5; ++sample) {
    for (std::int64_t i = 0; i < kEntries; ++i)
      indices.push_back(i * sample + i + (i > 17 ? 1 << 30 : 0));
  }
  for (const DType dtype : kAllDTypes) {
    const bool fractions = dtype >= DType::float16;
    const bool negatives = fractions || (dtype >= DType::int8 && dtype <= DType::int64);
    const std::int64_t limit = dtype == DType::boolean ? 2 : 9;
    std::vector<double> values(kEntries, 1);
    values.resize(2 * kEntries, static_cast<double>(7 % limit));
    for (std::int64_t i = 0; i < 3 * kEntries; ++i) {
      const double size = fractions && i >= kEntries
                              ? static_cast<double>(1 + random.below(200)) / 256
                              : static_cast<double>(random.below(limit));
      const bool negate = negatives && i / kEntries != 1 && i % 2 == 1 && size != 0;
      values.push_back(negate ? -size : size);
    }
    Numbers indptr = range(0, 6);
    for (std::int64_t& pointer : indptr) pointer *= kEntries;
    add_field(contents, std::string(name_of(dtype)),
              Tensor::csr({5, INT32_MAX}, Numbers(indptr), Numbers(indices),
                          cast(std::move(values), dtype)));
  }
  return contents;
}

/// A field for each of `dtypes`, whose entry i is `value_at(i)` at `index_at(i)`.
template <class IndexAt, class ValueAt>
Contents packed_form(std::span<const DType> dtypes, const Numbers& indptr, IndexAt index_at,
                     ValueAt value_at) {
  Contents contents;
  Numbers indices;
  for (const std::int64_t i : range(0, indptr.back())) indices.push_back(index_at(i));
  for (const DType dtype : dtypes) {
    std::vector<double> values;
    for (const std::int64_t i : range(0, indptr.back())) values.push_back(value_at(i, dtype));
    add_field(contents, std::string(name_of(dtype)),
              Tensor::csr({std::ssize(indptr) - 1, indices.back() + 1}, Numbers(indptr),
                          Numbers(indices), cast(std::move(values), dtype)));
  }
  return contents;
}

/// For each feature of packed records, contents that need it and no other.
std::map<std::string, Contents> packed_forms() {
  const auto apart = [](std::int64_t i) { return 3 * i + i % 2; };
  const auto scattered = [](std::int64_t i, std::int64_t size) {
    return static_cast<double>(i * i * 37 % size);
  };
  constexpr std::array kNumbers = {DType::uint8, DType::int16, DType::float32, DType::int64,
                                   DType::float64};
  constexpr std::array kFloats = {DType::float32, DType::float64};
  const std::span numbers(kNumbers);
  std::map<std::string, Contents> forms;
  forms["runs"] = packed_form(
      numbers.first(1), {0, 45, 900},
      [](std::int64_t i) { return i + (i < 45 ? i / 7 : i / 300 + 7) * 90; },
      [](std::int64_t, DType) { return 1.0; });
  forms["mask"] = packed_form(numbers, {0, 45, 120}, apart, [&](std::int64_t i, DType) {
    return i % 4 == 1 ? scattered(i, 199) : 255;
  });
  forms["counts"] = packed_form(numbers, {0, 21, 60}, apart, [&](std::int64_t i, DType) {
    return i % 6 == 1 ? 2 + scattered(i, 11) : 1;
  });
  forms["table"] =
      packed_form(numbers.subspan(1), {0, 45, 120}, apart, [](std::int64_t i, DType dtype) {
        const auto level = static_cast<double>(i % 9 + 1);
        return dtype >= DType::float32 ? std::sqrt(level + 0.1) : 3001 * level;
      });
  forms["scaled"] = packed_form(kFloats, {0, 45, 90}, apart, [&](std::int64_t i, DType dtype) {
    const double whole = scattered(i, 251) - 20;
    if (i < 45) return whole / 255;
    return dtype == DType::float64 ? whole * (1.0 / 255) : static_cast<float>(whole) * (1.0F / 255);
  });
  return forms;
}

/// Runs, with a mask over a table in one sample and over scaled values in the other.
Contents all_forms_at_once() {
  return packed_form(
      std::array{DType::float32, DType::complex128}, {0, 90, 180},
      [](std::int64_t i) { return i + i / 11 * 17; },
      [](std::int64_t i, DType) {
        if (i % 3 != 1) return 1.0;
        return i < 90 ? std::sqrt(i % 4 + 2) : static_cast<double>(i * 37 % 251) / 255;
      });
}

/// For each type, four samples whose indices are runs: of one value, of small counts, of a few
/// large values, and of scattered values among a usual one.
Contents runs_of_every_type() {
  constexpr std::int64_t kEntries = 48;
  Numbers indptr = range(0, 5);
  for (std::int64_t& pointer : indptr) pointer *= kEntries;
  return packed_form(
      kAllDTypes, indptr, [](std::int64_t i) { return i + i / 16 * 900; },
      [](std::int64_t i, DType dtype) -> double {
        const std::int64_t sample = i / kEntries;
        if (dtype == DType::boolean) return sample == 0 || i % 7 != 0 ? 1 : 0;
        const bool fractions = dtype >= DType::float16;
        const auto scattered = static_cast<double>(i * i * 37 % 101);
        if (sample == 0) return 7;
        if (sample == 1) return i % 6 == 1 ? 2 + static_cast<double>(i % 5) : 1;
        if (sample == 2) return fractions ? std::sqrt(i % 3 + 2) : static_cast<double>(i % 3 * 61);
        if (i % 3 != 1) return 127;
        return fractions ? std::sqrt(static_cast<double>(i)) : scattered;
      });
}

Contents widest_sample() {
  Contents contents;
  add_field(contents, "x",
            Tensor::csr({3, INT64_MAX}, Numbers{0, 4, 4, 5},
                        Numbers{0, 1, 1L << 32, INT64_MAX - 1, INT64_MAX - 1},
                        std::vector<double>{NAN, -0.0, 0, INFINITY, 5e-324}));
  return contents;
}

Contents lone_vector() {
  Contents contents{.has_sample_axis = false};
  add_field(contents, "x",
            Tensor::csr({1, 1000}, Numbers{0, 2}, Numbers{3, 999}, std::vector<float>{1.5, -2}));
  return contents;
}

Contents several_kinds(std::int64_t samples) {
  Contents contents;
  for (const auto& [name, tensor] : Random(4).batch(samples).fields)
    add_field(contents, name, tensor);
  return contents;
}

Contents with_names() {
  Contents contents{.attributes = R"({"source":"génome","version":[1,2]})",
                    .column_names = {{"x", {"α", "", "gene 3", "δ", "e"}}},
                    .category_names = {{"y", {"cat", "dog"}}}};
  add_field(contents, "x",
            Tensor::csr({4, 5}, Numbers{0, 2, 2, 3, 5}, Numbers{0, 2, 1, 0, 4}, range(1, 6)));
  contents.schema[0].index_base = 1;
  add_field(contents, "y", Tensor::dense({4}, std::vector<std::int32_t>{1, 0, 0, 1}));
  add_field(contents, "名前", Tensor::strings(std::vector<std::string>{"a", "", "細胞", "d"}),
            Content::utf8);
  add_field(contents, "blob", Tensor::strings(std::vector<std::string>{"\xff", {'\0'}, "", "z"}),
            Content::bytes);
  return contents;
}

Contents with_column_data() {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  Contents entries{.category_names = {{"kind", {"coding", "非"}}}};
  add_field(entries, "id", Tensor::strings(std::vector<std::string>{"G1", "", "G3", "Ğ4", "G5"}),
            Content::utf8);
  add_field(entries, "length", Tensor::dense({5}, range(10, 15)));
  add_field(entries, "kind", Tensor::dense({5}, std::vector<std::int8_t>{1, -1, 0, -1, -1}));
  add_field(entries, "varm/pca",
            Tensor::dense({5, 2}, std::vector<float>{1, 2, 3, 4, 5, 6, kNan, kNan, kNan, kNan}));
  Contents contents = with_names();
  contents.column_data["x"] = std::make_shared<const Contents>(entries);
  return contents;
}

Contents with_hints() {
  Contents contents = with_names();
  contents.schema[0].hints = R"({"column_index_name":"gène"})";
  contents.schema[1].hints = R"({"ordered":2})";
  return contents;
}

/// Two of its lists of names are long enough for side files.
Contents after_updates() {
  Contents contents = with_column_data();
  contents.column_names["x"][3] = std::string(16'400, 'd');
  contents.category_names["y"].emplace_back(16'400, 'e');
  add_field(contents, "embedding", Tensor::dense({4, 2}, range(1, 9)));
  Contents entries;
  add_field(entries, "variance", Tensor::dense({2}, std::vector<float>{2, 1}));
  contents.column_data["embedding"] = std::make_shared<const Contents>(entries);
  return contents;
}

/// A shard, an update and an append. The update drops a field, replaces one and adds one, and puts
/// two entries beside those that "x" has. The append changes the column data of the new field.
void write_updated(const fs::path& path, const Contents& contents) {
  const TempDir scratch;
  write_contents(scratch / "all", contents, {});
  const Dataset all = open(scratch / "all");
  const Dataset first = all.slice(0, 3);
  const Dataset entries = all["x"].column_data();
  const Batch early_entries{{"variance", Tensor::dense({2}, std::vector<float>{2, 7})}};
  save(path, first.drop({"embedding"}).assign({{"y", first["blob"]}, {"gone", first["y"]}}),
       {.attributes = R"({"gone":1,"source":"génome"})",
        .append = true,
        .column_data = {{"x", entries.select({"id", "length"})}}});
  update(path, {.fields = {{"y", first["y"]}, {"embedding", first["embedding"]}},
                .drop = {"gone"},
                .column_data = {{"x", entries.drop({"id", "length"})},
                                {"embedding", restore(serialize(early_entries))}},
                .attributes = R"({"gone":null,"version":[1,2]})"});
  save(path, all.slice(3, 4), {.encoding = Encoding::packed, .append = true});
}

/// Two appends in different encodings, of which the second grows an open width. It gives only two
/// entries of column data, so the others are missing for its new columns.
void write_dataset(const fs::path& path, const Contents& contents) {
  for (const std::int64_t first : {0, 2}) {
    Contents part = contents;
    for (auto& [field, all] : part.column_data) {
      Contents entries = *all;
      if (first == 0) {
        entries.batch = take(entries.batch, range(0, 3));
      } else {
        entries.schema.resize(2);
        entries.batch.fields.resize(2);
        entries.category_names.clear();
      }
      all = std::make_shared<const Contents>(entries);
    }
    part.batch = take(part.batch, range(first, first + 2));
    part.schema[0].sample_shape[0] = kAnySize;
    WriteOptions options{.encoding = Encoding::packed, .index_dtype = DType::int64, .append = true};
    if (first == 0) {
      part.batch.fields[0].second.shape[1] = 3;
      part.column_names.clear();
      options = {.append = true};
    }
    write_contents(path, part, options);
  }
}

void add_golden(const fs::path& directory, const std::string& name, const Contents& contents,
                const std::vector<std::string>& variants) {
  const fs::path listing = directory / (name + ".txt");
  if (!fs::exists(listing)) write_file(listing, listing_of(contents));
  for (const std::string& variant : variants) {
    const fs::path path = (directory / name).concat(".").concat(variant).concat(".spmap");
    if (fs::exists(path)) continue;
    WriteOptions options{.encoding =
                             variant.starts_with("packed") ? Encoding::packed : Encoding::plain};
    if (variant.ends_with("int64")) options.index_dtype = DType::int64;
    options.append = variant.ends_with("-dataset");
    if (variant == "dataset") {
      write_dataset(path, contents);
    } else if (variant == "updated") {
      write_updated(path, contents);
    } else {
      write_contents(path, contents, options);
    }
  }
}

void add_all_golden(const fs::path& directory) {
  add_golden(directory, "sparse", sparse_of_every_type_and_rank(),
             {"plain", "packed", "plain-int64", "packed-int64"});
  add_golden(directory, "dense-ragged", dense_and_ragged_of_every_type(), {"plain"});
  add_golden(directory, "modes", packed_modes(), {"packed"});
  for (const auto& [name, contents] : packed_forms())
    add_golden(directory, name, contents, {"packed"});
  add_golden(directory, "forms", all_forms_at_once(), {"packed"});
  add_golden(directory, "run-types", runs_of_every_type(), {"packed-dataset"});
  add_golden(directory, "wide", widest_sample(), {"plain", "packed"});
  add_golden(directory, "vector", lone_vector(), {"plain", "packed"});
  add_golden(directory, "empty", several_kinds(0), {"plain", "packed"});
  add_golden(directory, "pieces", several_kinds(170), {"plain", "packed"});
  add_golden(directory, "names", with_names(), {"plain", "dataset"});
  add_golden(directory, "column-data", with_column_data(), {"plain", "dataset"});
  add_golden(directory, "hints", with_hints(), {"plain", "dataset"});
  add_golden(directory, "side-files", after_updates(), {"updated"});
}

}  // namespace
}  // namespace spmap::test

int main(int count, char** arguments) {
  if (count != 2) {
    std::fputs("Usage: make_golden DIRECTORY\n", stderr);
    return 2;
  }
  spmap::test::add_all_golden(arguments[1]);
}
