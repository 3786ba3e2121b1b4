// The format tfrecord: a file of tf.train.Example records, each of which is one sample.

#include <isa-l/crc.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <set>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

// tf.train.Example, a protocol buffer. Malformed bytes throw protozero::exception.

/// The numbers are those of the fields of tf.train.Feature.
enum class ListKind : std::uint8_t { none, bytes, floats, integers };

std::string_view kind_name(ListKind kind) noexcept {
  constexpr std::string_view kNames[] = {"nothing", "bytes", "floats", "integers"};
  return kNames[static_cast<std::size_t>(kind)];
}

/// A view of the record that it was parsed from.
struct Feature {
  std::string_view name;
  ListKind kind = ListKind::none;
  /// The encoded tf.train.Feature.
  std::string_view message;

  /// Each appends the values, if they are of its kind.
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<std::int64_t>& values) const;
  void append_to(std::vector<std::string_view>& values) const;
};

struct Example {
  std::vector<Feature> features;
  /// It is a tf.train.SequenceExample, whose context is `features`.
  bool has_feature_lists = false;

  void parse(std::string_view record);
  /// Of kind none if it is missing.
  Feature operator[](std::string_view name) const;
};

using protozero::pbf_reader;
using WireType = protozero::pbf_wire_type;

std::string_view take_bytes(pbf_reader& message) {
  if (message.wire_type() != WireType::length_delimited) {
    throw protozero::unknown_pbf_wire_type_exception();
  }
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

pbf_reader reader_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

Feature parse_map_entry(pbf_reader entry) {
  Feature feature;
  while (entry.next()) {
    if (entry.tag() > 2) {
      entry.skip();
    } else {
      // The tag is gone once the bytes are taken.
      std::string_view& target = entry.tag() == 1 ? feature.name : feature.message;
      target = take_bytes(entry);
    }
  }
  for (pbf_reader lists = reader_of(feature.message); lists.next(); lists.skip()) {
    if (lists.tag() <= 3) feature.kind = static_cast<ListKind>(lists.tag());
  }
  return feature;
}

/// Calls `take` at each field that holds values. Protocol buffers may split a list into several.
template <class Take>
void for_each_run(const Feature& feature, ListKind kind, Take take) {
  pbf_reader lists = reader_of(feature.message);
  while (feature.kind == kind && lists.next(static_cast<protozero::pbf_tag_type>(kind))) {
    for (pbf_reader list = reader_of(take_bytes(lists)); list.next(1);) take(list);
  }
}

void Feature::append_to(std::vector<float>& values) const {
  for_each_run(*this, ListKind::floats, [&](pbf_reader& list) {
    if (list.wire_type() == WireType::fixed32) return values.push_back(list.get_float());
    const std::string_view packed = take_bytes(list);
    if (packed.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
    const std::size_t start = values.size();
    values.resize(start + packed.size() / sizeof(float));
    packed.copy(reinterpret_cast<char*>(values.data() + start), packed.size());
  });
}

void Feature::append_to(std::vector<std::int64_t>& values) const {
  for_each_run(*this, ListKind::integers, [&](pbf_reader& list) {
    if (list.wire_type() == WireType::varint) return values.push_back(list.get_int64());
    const std::string_view packed = take_bytes(list);
    const char* const end = packed.data() + packed.size();
    for (const char* next = packed.data(); next != end;) {
      values.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
    }
  });
}

void Feature::append_to(std::vector<std::string_view>& values) const {
  for_each_run(*this, ListKind::bytes,
               [&](pbf_reader& list) { values.push_back(take_bytes(list)); });
}

void Example::parse(std::string_view record) {
  features.clear();
  has_feature_lists = false;
  for (pbf_reader example = reader_of(record); example.next();) {
    if (example.tag() != 1) {
      has_feature_lists = has_feature_lists || example.tag() == 2;
      example.skip();
      continue;
    }
    for (pbf_reader map = reader_of(take_bytes(example)); map.next(1);) {
      features.push_back(parse_map_entry(reader_of(take_bytes(map))));
    }
  }
}

Feature Example::operator[](std::string_view name) const {
  Feature found{.name = name, .message = {}};
  for (const Feature& feature : features) {
    if (feature.name == name) found = feature;  // The last one counts, as in any protobuf map.
  }
  return found;
}

// A record is its length, the CRC of that length, its data, and the CRC of the data.

constexpr std::size_t kRecordLengthBytes = 8;
constexpr std::size_t kRecordCrcBytes = 4;
constexpr std::size_t kRecordHeadBytes = kRecordLengthBytes + kRecordCrcBytes;
constexpr std::size_t kZlibHeadBytes = 65536;

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  Number number = 0;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

/// CRC-32C, rotated and offset as TFRecord stores it.
std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  while (!bytes.empty()) {
    // ISA-L takes an int, and only reads the bytes; its C interface lacks const.
    const std::size_t count = std::min<std::size_t>(bytes.size(), std::numeric_limits<int>::max());
    crc = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())),
                      static_cast<int>(count), crc);
    bytes.remove_prefix(count);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

bool has_record_head(std::string_view bytes) {
  return bytes.size() >= kRecordHeadBytes &&
         masked_crc32c(bytes.substr(0, kRecordLengthBytes)) ==
             number_at<std::uint32_t>(bytes, kRecordLengthBytes);
}

/// TensorFlow's compression "ZLIB". Its header is a weak sign, so a record must follow it.
bool has_zlib_record_head(std::string_view head) {
  char start[kRecordHeadBytes];
  uLongf size = sizeof start;
  const int status = uncompress(reinterpret_cast<Bytef*>(start), &size,
                                reinterpret_cast<const Bytef*>(head.data()), head.size());
  return (status == Z_OK && size == 0) || has_record_head({start, size});
}

InputStream open_records(const Input& input) {
  InputStream stream = input.open();
  const std::string_view head = stream.peek(kZlibHeadBytes);
  if (has_record_head(head) || !has_zlib_record_head(head)) return stream;
  return inflated(std::move(stream), DeflateFrame::zlib);
}

/// Reads the records of a file as examples, and checks both CRCs of each.
class ExampleReader {
 public:
  explicit ExampleReader(const ImportJob& job)
      : options_(job.options), stream_(open_records(job.input)) {
    stream_.read_ahead();
  }

  /// Calls `visit` with the next example, which is valid during the call. False at the end.
  template <class Visit>
  bool next(const Visit& visit) {
    const std::optional<std::string_view> record = next_record();
    if (!record) return false;
    try {
      example_.parse(*record);
      visit(std::as_const(example_));
    } catch (const protozero::exception&) {
      fail(ErrorCode::format, place(), "is no tf.train.Example");
    }
    return true;
  }

  /// The record that next() came to last.
  ErrorPlace place() const {
    return {.file = stream_.name(),
            .part = fmt::format("record {} (at byte {})", number_, offset_)};
  }

 private:
  std::optional<std::string_view> next_record() {
    stream_.skip(record_bytes_);
    offset_ += std::exchange(record_bytes_, 0);
    if (stream_.peek(1).empty()) return std::nullopt;
    ++number_;

    const std::string_view head = peek_whole(kRecordHeadBytes);
    if (!has_record_head(head)) {
      fail(ErrorCode::format, place(), "the CRC of its length does not match: the file is {}",
           number_ == 1 ? "damaged, or no TFRecord file" : "damaged");
    }
    const auto length = number_at<std::uint64_t>(head, 0);
    if (std::cmp_greater(length, max_sample_bytes(options_))) {
      require_in_memory(options_, length, 1, place(), "the record");
    }
    record_bytes_ = kRecordHeadBytes + length + kRecordCrcBytes;
    const std::string_view record = peek_whole(record_bytes_);
    const std::string_view data = record.substr(kRecordHeadBytes, length);
    if (masked_crc32c(data) != number_at<std::uint32_t>(record, kRecordHeadBytes + length)) {
      fail(ErrorCode::format, place(), "the CRC of its data does not match: the file is damaged");
    }
    return data;
  }

  std::string_view peek_whole(std::size_t count) {
    const std::string_view bytes = stream_.peek(count);
    if (bytes.size() < count) fail(ErrorCode::format, place(), "the file is cut off here");
    return bytes;
  }

  const ConvertOptions& options_;
  InputStream stream_;
  Example example_;
  std::int64_t number_ = 0;
  std::uint64_t offset_ = 0;
  std::size_t record_bytes_ = 0;
};

/// Which features of a TFRecord file hold the tensor and the label.
struct ExampleLayout {
  struct Source {
    std::string name;
    ListKind kind = ListKind::none;
  };

  /// Empty for dense samples. One feature indexes the flattened sample, and several one axis each.
  std::vector<Source> indices;
  /// Without it, each index has the value 1.
  std::optional<Source> values;
  std::optional<Source> label;

  bool uses(std::string_view feature) const {
    return (values && values->name == feature) || (label && label->name == feature) ||
           std::ranges::any_of(indices, [&](const Source& axis) { return axis.name == feature; });
  }
};

/// The kinds of a file's features, from as few of its records as will tell them.
class FeatureSurvey {
 public:
  explicit FeatureSurvey(const ImportJob& job) : file_(job.input.name()), records_(job) {}

  bool read_record() {
    const bool has_record = records_.next([this](const Example& example) {
      for (const Feature& feature : example.features) {
        if (feature.kind != ListKind::none) kinds_.emplace(feature.name, feature.kind);
      }
    });
    if (kinds_.size() <= kMaxFields) return has_record;
    fail(ErrorCode::format, {.file = file_}, "has more than {} features", kMaxFields);
  }

  bool has_seen(const std::string& name) const { return kinds_.contains(name); }

  ExampleLayout::Source find(const std::string& name) {
    while (!has_seen(name)) {
      if (read_record()) continue;
      fail(ErrorCode::format, {.file = file_}, "no record has the feature {}; the features are {}",
           in_quotes(name), name_list(names()));
    }
    return {name, kinds_.at(name)};
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(kinds_.size());
    for (const auto& [name, kind] : kinds_) names.push_back(name);
    return names;
  }

 private:
  std::string file_;
  ExampleReader records_;
  std::map<std::string, ListKind> kinds_;
};

std::vector<std::string> split_at_commas(std::string_view list) {
  std::vector<std::string> names;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    names.emplace_back(list.substr(start, end - start));
    start = end + 1;
  }
  return names;
}

void guess_tensor_features(const ImportJob& job, FeatureSurvey& survey, ExampleLayout& layout) {
  if (survey.has_seen("indices") && survey.has_seen("values")) {
    layout.indices = {survey.find("indices")};
    layout.values = survey.find("values");
    job.sink.note_assumed("the tensor is in the features 'indices' and 'values'");
    return;
  }
  std::vector<std::string> numeric = survey.names();
  std::erase_if(numeric, [&](const std::string& name) {
    return name == job.options.label || survey.find(name).kind == ListKind::bytes;
  });
  if (numeric.size() != 1) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "say which features hold the tensor: --indices and --values, or --values alone for "
         "dense samples; the features are {}",
         name_list(survey.names()));
  }
  layout.values = survey.find(numeric[0]);
  job.sink.note_assumed(fmt::format("the feature {} is a dense sample", in_quotes(numeric[0])));
}

void check_example_layout(const ImportJob& job, const ExampleLayout& layout) {
  for (const ExampleLayout::Source& indices : layout.indices) {
    if (indices.kind == ListKind::integers) continue;
    fail(ErrorCode::format, {.file = job.input.name()},
         "the feature {} holds {}, but indices are integers", in_quotes(indices.name),
         kind_name(indices.kind));
  }
  if (layout.values && layout.values->kind == ListKind::bytes) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "the feature {} holds bytes, but values are floats or integers",
         in_quotes(layout.values->name));
  }
  const Shape shape = job.options.shape.value_or(Shape{});
  if (layout.indices.size() > 1 &&
      (shape.size() != layout.indices.size() || std::ranges::min(shape) < 0)) {
    fail(ErrorCode::invalid_argument, "--indices names {0} features, so --shape needs {0} sizes",
         layout.indices.size());
  }
}

/// From the options and the first records that have those features. Empty if there are no records.
std::optional<ExampleLayout> find_example_layout(const ImportJob& job) {
  const ConvertOptions& options = job.options;
  FeatureSurvey survey(job);
  if (!survey.read_record()) return std::nullopt;

  ExampleLayout layout;
  if (options.label) layout.label = survey.find(*options.label);
  if (options.values) layout.values = survey.find(*options.values);
  if (options.indices && survey.has_seen(*options.indices)) {
    layout.indices = {survey.find(*options.indices)};
  } else if (options.indices) {
    for (const std::string& name : split_at_commas(*options.indices)) {
      layout.indices.push_back(survey.find(name));
    }
  } else if (!options.values) {
    guess_tensor_features(job, survey, layout);
  }
  check_example_layout(job, layout);
  return layout;
}

// Examples become samples.

constexpr const char* kLabelListsNote = "multi-label, since not every record has one label";

/// The values of one feature over the records of a batch. Text is kept as its category's number.
struct FeatureValues {
  ListKind kind = ListKind::none;
  std::vector<float> floats{};
  std::vector<std::int64_t> integers{};
  std::vector<std::int32_t> codes{};
  std::vector<std::int64_t> ends{0};

  std::int64_t size() const {
    return std::ssize(floats) + std::ssize(integers) + std::ssize(codes);
  }
  DType dtype() const {
    if (kind == ListKind::bytes) return DType::int32;
    return kind == ListKind::integers ? DType::int64 : DType::float32;
  }
  Array values() const {
    if (kind == ListKind::bytes) return codes;
    return kind == ListKind::integers ? Array(integers) : Array(floats);
  }
  /// Returns the number of values that the record added.
  std::int64_t end_record() {
    ends.push_back(size());
    return ends.back() - ends[ends.size() - 2];
  }
  void clear() {
    floats.clear();
    integers.clear();
    codes.clear();
    ends.resize(1);
  }
};

bool has_earlier_label_lists(const ImportJob& job) {
  const std::optional<Field> labels = job.earlier_labels();
  return labels && labels->kind() == FieldKind::ragged;
}

/// Collects examples into batches for the sink.
class ExampleImporter {
 public:
  ExampleImporter(const ImportJob& job, ExampleLayout layout)
      : job_(job),
        layout_(std::move(layout)),
        records_(job),
        file_{.file = job.input.name()},
        has_label_lists_(job.state(has_earlier_label_lists(job))) {
    values_.kind = layout_.values ? layout_.values->kind : ListKind::floats;
    if (layout_.label) labels_.kind = layout_.label->kind;
    if (layout_.indices.size() > 1) sample_shape_ = job.options.shape.value_or(Shape{});
  }

  void run() {
    if (!is_dense()) begin();
    while (records_.next([this](const Example& example) { add_example(example); })) {
      const std::size_t items = values_.size() + labels_.size() + values_.ends.size();
      if (items * 2 * sizeof(std::int64_t) >= job_.sink.batch_bytes()) flush();
    }
    flush();
  }

 private:
  bool is_dense() const { return layout_.indices.empty(); }

  void add_example(const Example& example) {
    if (is_dense()) {
      add_dense_sample(example);
    } else {
      add_sparse_sample(example);
    }
    if (layout_.label) add_labels(example, *layout_.label);
    note_other_features(example);
  }

  Feature feature_for(const Example& example, const ExampleLayout::Source& source) const {
    const Feature feature = example[source.name];
    if (feature.kind == source.kind || feature.kind == ListKind::none) return feature;
    fail(ErrorCode::format, records_.place(), "the feature {} holds {}, but held {} before",
         in_quotes(source.name), kind_name(feature.kind), kind_name(source.kind));
  }

  std::int64_t add_values(const Example& example) {
    if (layout_.values) {
      const Feature feature = feature_for(example, *layout_.values);
      feature.append_to(values_.floats);
      feature.append_to(values_.integers);
    } else {
      values_.floats.resize(indices_.size(), 1.0F);
    }
    return values_.end_record();
  }

  void add_dense_sample(const Example& example) {
    const std::int64_t count = add_values(example);
    if (sample_shape_[0] == kAnySize) {
      sample_shape_ = {count};
      begin();
    }
    if (count == sample_shape_[0]) return;
    fail(ErrorCode::format, records_.place(),
         "has {} values, but the first record has {}; sparse samples need --indices", count,
         sample_shape_[0]);
  }

  void add_sparse_sample(const Example& example) {
    const std::size_t first = indices_.size();
    for (std::size_t axis = 0; axis < layout_.indices.size(); ++axis) {
      axis_indices_.clear();
      feature_for(example, layout_.indices[axis]).append_to(axis_indices_);
      if (axis == 0) indices_.resize(first + axis_indices_.size());
      require_one_per_index(layout_.indices[axis].name, axis_indices_.size(), first);
      add_axis(sample_shape_[axis], std::span(indices_).subspan(first));
    }
    const std::int64_t count = add_values(example);
    if (layout_.values) require_one_per_index(layout_.values->name, count, first);
  }

  void require_one_per_index(const std::string& name, std::size_t count, std::size_t first) const {
    if (count == indices_.size() - first) return;
    fail(ErrorCode::format, records_.place(), "the feature {} has {} items, but {} has {}",
         in_quotes(name), count, in_quotes(layout_.indices[0].name), indices_.size() - first);
  }

  void add_axis(std::int64_t size, std::span<std::int64_t> places) {
    const int base = job_.options.index_base.value_or(0);
    const std::int64_t limit = size == kAnySize ? std::numeric_limits<std::int64_t>::max() : size;
    for (std::size_t entry = 0; entry < places.size(); ++entry) {
      const std::int64_t index = axis_indices_[entry];
      if (index < base || index - base >= limit) {
        fail(ErrorCode::format, records_.place(),
             "the index {} is out of range; indices start at {}{}", index, base,
             size == kAnySize ? "" : fmt::format(", and the size is {}", size));
      }
      places[entry] = places[entry] * size + (index - base);
    }
  }

  void add_labels(const Example& example, const ExampleLayout::Source& source) {
    const Feature feature = feature_for(example, source);
    feature.append_to(labels_.floats);
    feature.append_to(labels_.integers);
    std::vector<std::string_view> texts;
    feature.append_to(texts);
    for (const std::string_view text : texts) {
      labels_.codes.push_back(label_codes_.code_of(std::string(text), file_));
    }
    if (labels_.end_record() == 1 || has_label_lists_) return;
    has_label_lists_ = true;
    job_.sink.make_label_lists(labels_.dtype());
    job_.sink.note_assumed(kLabelListsNote);
  }

  void note_other_features(const Example& example) {
    if (example.has_feature_lists) job_.sink.note_left_out("the feature lists of SequenceExample");
    for (const Feature& feature : example.features) {
      if (layout_.uses(feature.name) || noted_.contains(feature.name)) continue;
      if (noted_.size() == kMaxFields) {
        fail(ErrorCode::format, file_, "has more than {} features", kMaxFields);
      }
      noted_.emplace(feature.name);
      job_.sink.note_left_out(fmt::format("the feature {}", in_quotes(feature.name)));
    }
  }

  Shape batch_shape(std::int64_t samples) const {
    Shape shape = sample_shape_;
    shape.insert(shape.begin(), samples);
    return shape;
  }

  void begin() {
    ImportPlan plan = plan_for_tensor(batch_shape(kAnySize), values_.dtype(), file_);
    if (!is_dense()) plan.schema[0].index_base = job_.options.index_base.value_or(0);
    if (layout_.label) {
      if (has_label_lists_) job_.sink.note_assumed(kLabelListsNote);
      plan.schema.push_back({.name = std::string(kLabelField),
                             .kind = has_label_lists_ ? FieldKind::ragged : FieldKind::dense,
                             .dtype = labels_.dtype(),
                             .sample_shape = has_label_lists_ ? Shape{kAnySize} : Shape{}});
    }
    job_.sink.begin(std::move(plan));
  }

  void flush() {
    const std::int64_t samples = std::ssize(values_.ends) - 1;
    if (samples == 0) return;
    Shape shape = batch_shape(samples);
    if (shape[1] == kAnySize) shape[1] = indices_.empty() ? 0 : std::ranges::max(indices_) + 1;
    Batch batch{{std::string(kTensorField),
                 is_dense() ? Tensor::dense(shape, values_.values())
                            : Tensor::csr(shape, values_.ends, indices_, values_.values())}};
    if (layout_.label) {
      label_codes_.tell(job_.sink);
      batch.fields.emplace_back(kLabelField, has_label_lists_
                                                 ? Tensor::ragged(labels_.ends, labels_.values())
                                                 : Tensor::dense({samples}, labels_.values()));
    }
    job_.sink.extend(batch);
    indices_.clear();
    values_.clear();
    labels_.clear();
  }

  const ImportJob& job_;
  ExampleLayout layout_;
  ExampleReader records_;
  ErrorPlace file_;
  bool& has_label_lists_;  // Shared by all inputs.
  Shape sample_shape_{kAnySize};
  std::vector<std::int64_t> axis_indices_;
  std::vector<std::int64_t> indices_;
  FeatureValues values_;
  FeatureValues labels_;
  LabelCodes label_codes_;
  std::set<std::string, std::less<>> noted_;
};

Evidence detect_tfrecord(const Input& input, std::string_view head) {
  // The name counts too, so that an empty or damaged file is not taken for text. That is why
  // another format's mark must win.
  const bool is_text = !head.empty() && head.find('\0') == std::string_view::npos;
  const bool is_named = !input.is_directory() && !is_text &&
                        input.path().filename().string().find(".tfrec") != std::string::npos;
  return has_record_head(head) || has_zlib_record_head(head) || is_named ? Evidence::likely
                                                                         : Evidence::none;
}

void import_tfrecord(const ImportJob& job) {
  std::optional<ExampleLayout> layout = find_example_layout(job);
  if (layout) ExampleImporter(job, std::move(*layout)).run();
}

}  // namespace

Format tfrecord_format() {
  return {.name = "tfrecord",
          .detect = detect_tfrecord,
          .import = import_tfrecord,
          .input_options = kIndexBaseOption | kLabelOption | kIndicesOption | kValuesOption};
}

}  // namespace spmap::detail
