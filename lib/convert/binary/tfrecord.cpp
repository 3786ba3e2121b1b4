// The format tfrecord: a file of tf.train.Example records, each of which is one sample.

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "convert/binary/import_support.hpp"
#include "convert/binary/tf_example.hpp"
#include "convert/text/cells.hpp"
#include "core/fail.hpp"
#include "core/structure.hpp"

namespace spmap::detail {
namespace {

constexpr const char* kShapeFeature = "dense_shape";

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
  /// `values` holds whole sparse tensors, from tf.io.serialize_sparse.
  bool is_serialized = false;
  /// The feature kShapeFeature gives the shape of a sample.
  bool has_shape = false;
  /// That of the first record that has one.
  Shape first_shape{};

  bool uses(std::string_view feature) const {
    return (values && values->name == feature) || (label && label->name == feature) ||
           (has_shape && feature == kShapeFeature) ||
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
        if (feature.kind == ListKind::none || !kinds_.emplace(feature.name, feature.kind).second)
          continue;
        if (serialized_sparse_in(feature)) serialized_.emplace_back(feature.name);
        if (feature.name == kShapeFeature) feature.append_to(first_shape_);
        if (feature.count() == 1) scalars_.emplace(feature.name);
      }
      has_feature_lists_ |= example.has_feature_lists;
    });
    if (kinds_.size() <= kMaxFields) return has_record;
    fail(ErrorCode::format, {.file = file_}, "has more than {} features", kMaxFields);
  }

  bool has_seen(const std::string& name) const { return kinds_.contains(name); }

  std::size_t count() const { return kinds_.size(); }
  const Shape& first_shape() const { return first_shape_; }
  bool has_feature_lists() const { return has_feature_lists_; }
  /// The features that hold what tf.io.serialize_sparse writes.
  const std::vector<std::string>& serialized() const { return serialized_; }

  bool may_be_label(const std::string& name) const {
    const std::string lower = lower_case(name);
    return scalars_.contains(name) || lower == "y" || lower.find("label") != std::string::npos ||
           lower.find("target") != std::string::npos;
  }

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
  std::vector<std::string> serialized_;
  std::set<std::string> scalars_;
  Shape first_shape_;
  bool has_feature_lists_ = false;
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

std::vector<std::string> dense_candidates(const ImportJob& job, FeatureSurvey& survey) {
  std::vector<std::string> names = survey.names();
  std::erase_if(names, [&](const std::string& name) {
    return name == job.options.label || name == kShapeFeature ||
           survey.find(name).kind == ListKind::bytes;
  });
  return names;
}

void guess_tensor_features(const ImportJob& job, FeatureSurvey& survey, ExampleLayout& layout) {
  // A record leaves out its empty lists, so the first may have nothing but its label.
  const auto has_only_labels = [&] {
    return survey.serialized().empty() && !survey.has_seen("values") &&
           std::ranges::all_of(dense_candidates(job, survey),
                               [&](const std::string& name) { return survey.may_be_label(name); });
  };
  const auto has_pair = [&] { return survey.has_seen("indices") && survey.has_seen("values"); };
  FeatureSurvey further(job);
  constexpr int kSurveyedRecords = 1000;
  for (int count = 0; count < kSurveyedRecords && !has_pair() && further.read_record(); ++count) {
    if (!further.has_seen("indices") || !further.has_seen("values")) continue;
    survey.find("indices");
    survey.find("values");
  }
  for (std::size_t known = 0; survey.count() == known || has_only_labels();) {
    known = survey.count();
    if (!survey.read_record()) break;
  }
  if (has_pair()) {
    layout.indices = {survey.find("indices")};
    layout.values = survey.find("values");
    job.sink.note_assumed("the tensor is in the features 'indices' and 'values'");
    return;
  }
  const bool is_serialized = !survey.serialized().empty();
  const std::vector<std::string> names =
      is_serialized ? survey.serialized() : dense_candidates(job, survey);
  const std::size_t others = survey.count() - (job.options.label ? 1 : 0) - names.size();
  if (names.size() != 1 || (!is_serialized && survey.may_be_label(names[0]) &&
                            (others != 0 || survey.has_feature_lists()))) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "say which features hold the tensor: --indices and --values, or --values alone for "
         "dense or serialized sparse samples; the features are {}{}",
         name_list(survey.names()),
         survey.has_feature_lists() ? ". The feature lists of a SequenceExample are not read" : "");
  }
  layout.values = survey.find(names[0]);
  job.sink.note_assumed(fmt::format("the feature {} is a {} sample", in_quotes(names[0]),
                                    is_serialized ? "serialized sparse" : "dense"));
}

void check_example_layout(const ImportJob& job, const ExampleLayout& layout) {
  for (const ExampleLayout::Source& indices : layout.indices) {
    if (indices.kind == ListKind::integers) continue;
    fail(ErrorCode::format, {.file = job.input.name()},
         "the feature {} holds {}, but indices are integers", in_quotes(indices.name),
         kind_name(indices.kind));
  }
  if (layout.values && layout.values->kind == ListKind::bytes && !layout.is_serialized) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "the feature {} holds bytes, but values are floats or integers",
         in_quotes(layout.values->name));
  }
  const Shape shape = job.options.shape.value_or(Shape{});
  if (layout.indices.size() > 1 && !layout.has_shape &&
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
  layout.is_serialized = layout.values && layout.indices.empty() &&
                         std::ranges::count(survey.serialized(), layout.values->name) != 0;
  layout.first_shape = survey.first_shape();
  // Dense values, and indices without values to count, leave no doubt once --shape is given.
  const bool is_overruled =
      options.shape && (layout.indices.empty() || (layout.indices.size() == 1 && !layout.values));
  layout.has_shape = !layout.is_serialized && !layout.first_shape.empty() &&
                     !layout.uses(kShapeFeature) && !is_overruled;
  if (layout.has_shape && layout.first_shape.size() > 1 && layout.indices.size() == 1 &&
      !layout.values) {
    fail(ErrorCode::format, {.file = job.input.name()},
         "the indices may be coordinates or count through the flattened sample; give --values, or "
         "for the latter --shape");
  }
  if (layout.has_shape)
    job.sink.note_assumed(fmt::format("the feature '{}' gives the shape", kShapeFeature));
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
  /// Of serialized tensors, which may be of any type.
  std::optional<DType> raw_dtype{};
  std::vector<std::byte> raw{};
  std::vector<std::int64_t> ends{0};

  std::int64_t size() const {
    if (raw_dtype) return static_cast<std::int64_t>(raw.size() / size_of(*raw_dtype));
    return std::ssize(floats) + std::ssize(integers) + std::ssize(codes);
  }
  DType dtype() const {
    if (kind == ListKind::bytes) return raw_dtype.value_or(DType::int32);
    return kind == ListKind::integers ? DType::int64 : DType::float32;
  }
  Array values() const {
    if (raw_dtype) return Array::borrow(*raw_dtype, raw.data(), static_cast<std::size_t>(size()));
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
    raw.clear();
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
    if (layout_.indices.size() > 1 && !layout_.has_shape)
      sample_shape_ = job.options.shape.value_or(Shape{});
  }

  void run() {
    while (records_.next([this](const Example& example) { add_example(example); })) {
      const std::size_t items = values_.size() + labels_.size() + values_.ends.size();
      if (items * 2 * sizeof(std::int64_t) >= job_.sink.batch_bytes()) flush();
    }
    flush();
  }

 private:
  bool is_dense() const { return layout_.indices.empty() && !layout_.is_serialized; }

  void add_example(const Example& example) {
    if (layout_.has_shape) {
      Shape shape;
      feature_for(example, {kShapeFeature, ListKind::integers}).append_to(shape);
      if (!shape.empty() || !has_begun_) take_shape(shape.empty() ? layout_.first_shape : shape);
    }
    if (layout_.is_serialized) {
      add_serialized_sample(example);
    } else if (is_dense()) {
      add_dense_sample(example);
    } else {
      add_sparse_sample(example);
    }
    if (!std::exchange(has_begun_, true)) begin();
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
    if (!has_begun_ && !layout_.has_shape) sample_shape_ = {count};
    if (!has_begun_) width_ = sample_shape_[0];
    if (count == product(sample_shape_) && sample_shape_[0] == width_) return;
    if (layout_.has_shape) {
      fail(ErrorCode::format, records_.place(),
           "has {} values and the shape {}, but dense samples must fill one shape, or --shape; "
           "sparse ones "
           "need --indices",
           count, shape_text(sample_shape_));
    }
    fail(ErrorCode::format, records_.place(),
         "has {} values, but the first record has {}; sparse samples need --indices", count,
         sample_shape_[0]);
  }

  /// The first size may differ between records, and the largest is kept.
  void take_shape(const Shape& shape) {
    const bool is_valid = !shape.empty() && std::ranges::min(shape) >= 0 && try_product(shape);
    if (!is_valid ||
        (has_begun_ && !std::ranges::equal(inner_sizes(shape), inner_sizes(sample_shape_)))) {
      fail(ErrorCode::format, records_.place(), "the shape {} is {}", shape_text(shape),
           is_valid ? "unlike the " + shape_text(sample_shape_) + " before it"
                    : "not that of a sample");
    }
    sample_shape_ = shape;
    if (!is_dense()) width_ = std::max(width_, shape[0]);
  }

  void add_serialized_sample(const Example& example) {
    const Feature feature = feature_for(example, *layout_.values);
    const std::optional<SerializedSparse> tensor = serialized_sparse_in(feature);
    if (!tensor || values_.raw_dtype.value_or(tensor->dtype) != tensor->dtype) {
      fail(ErrorCode::format, records_.place(), "the feature {} holds no sparse tensor{}",
           in_quotes(feature.name), has_begun_ ? " of the type before it" : "");
    }
    take_shape(tensor->shape);
    values_.raw_dtype = tensor->dtype;
    const auto bytes = std::as_bytes(std::span(tensor->values));
    values_.raw.insert(values_.raw.end(), bytes.begin(), bytes.end());
    values_.end_record();
    add_coordinates(tensor->coordinates);
  }

  /// Those of one entry stand together, as in a tf.SparseTensor.
  void add_coordinates(std::span<const std::int64_t> coordinates) {
    const std::size_t rank = sample_shape_.size();
    const std::size_t first = indices_.size();
    axis_indices_.resize(coordinates.size() / rank);
    indices_.resize(first + axis_indices_.size());
    for (std::size_t axis = 0; axis < rank; ++axis) {
      for (std::size_t i = 0; i < axis_indices_.size(); ++i)
        axis_indices_[i] = coordinates[i * rank + axis];
      add_axis(sample_shape_[axis], std::span(indices_).subspan(first));
    }
  }

  void add_sparse_sample(const Example& example) {
    const std::size_t first = indices_.size();
    const std::size_t axes = layout_.indices.size();
    const std::size_t rank = sample_shape_.size();
    if (axes > 1 && axes != rank) {
      fail(ErrorCode::format, records_.place(), "has the shape {}, but --indices names {} features",
           shape_text(sample_shape_), axes);
    }
    for (std::size_t axis = 0; axis < axes; ++axis) {
      axis_indices_.clear();
      feature_for(example, layout_.indices[axis]).append_to(axis_indices_);
      if (axes < rank && layout_.values &&
          axis_indices_.size() == rank * example[layout_.values->name].count()) {
        add_coordinates(std::vector(axis_indices_));
        break;
      }
      if (axis == 0) indices_.resize(first + axis_indices_.size());
      require_one_per_index(layout_.indices[axis].name, axis_indices_.size(), first);
      add_axis(axes < rank ? product(sample_shape_) : sample_shape_[axis],
               std::span(indices_).subspan(first));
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
    if (!is_dense() && (layout_.has_shape || layout_.is_serialized)) shape[0] = kAnySize;
    shape.insert(shape.begin(), samples);
    return shape;
  }

  void begin() {
    ImportPlan plan = plan_for_tensor(batch_shape(kAnySize), values_.dtype(), file_);
    if (!is_dense()) {
      plan.schema[0].index_base = job_.options.index_base.value_or(0);
      plan.index_rule = 0;
    }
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
    if (shape[1] == kAnySize) shape[1] = width_;
    if (sample_shape_[0] == kAnySize && !indices_.empty())
      shape[1] = std::ranges::max(indices_) + 1;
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
  bool has_begun_ = false;
  Shape sample_shape_{kAnySize};  // Of the current record.
  std::int64_t width_ = 0;        // The largest first size.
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
  return starts_as_tfrecord(head) || is_named ? Evidence::likely : Evidence::none;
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
