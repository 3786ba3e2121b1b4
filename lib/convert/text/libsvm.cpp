#include <algorithm>
#include <memory>

#include "convert/export/export.hpp"
#include "convert/format.hpp"
#include "convert/text/dialect.hpp"
#include "convert/text/libsvm_head.hpp"
#include "convert/text/libsvm_rows.hpp"
#include "convert/text/matrix_market_header.hpp"
#include "convert/text/query_file.hpp"
#include "convert/text/text_reader.hpp"

namespace spmap::detail {
namespace {

LibsvmLabels label_kind_of(const LibsvmHead& head, const Findings& findings) {
  if (findings.multi_label || (head.sizes && head.sizes->labels)) return LibsvmLabels::list;
  return findings.labels ? LibsvmLabels::single : LibsvmLabels::none;
}

LibsvmSyntax syntax_of(const ImportJob& job, const LibsvmHead& head) {
  const ConvertOptions& options = job.options;
  const IndexBase base = IndexBase::of(job, head.sizes ? std::optional(0) : std::nullopt);
  const std::int64_t wanted = options.transpose ? kAnySize : wanted_sample_size(options);
  const LibsvmLabels labels = label_kind_of(head, job.findings);
  const bool has_label_ids = labels == LibsvmLabels::list && !job.findings.fractional_labels;
  return {.columns = head.sizes
                         ? IndexRule(base, head.sizes->features, "index", "the declared size")
                         : IndexRule(base, wanted, "index", source_of_wanted_shape(options)),
          .values = ValueParser(options.dtype.value_or(DType::float64), head.mark),
          .label_kind = labels,
          .label_dtype = has_label_ids ? DType::int64 : DType::float64,
          .declared_labels = head.sizes ? head.sizes->labels : std::nullopt,
          .has_query_ids = head.has_query_ids,
          .blank_lines_are_rows = head.sizes && job.findings.blank_lines_are_rows,
          .refuses_duplicates = options.duplicates == Duplicates::error,
          .refuses_label_commas = head.mark == DecimalMark::comma && !head.sizes};
}

class LibsvmImport {
 public:
  LibsvmImport(const ImportJob& job, TextReader& reader, const LibsvmHead& head)
      : job_(job), reader_(reader), sizes_(head.sizes), syntax_(syntax_of(job, head)) {
    if (!head.has_query_ids) queries_ = QueryFile::beside(job.input, job.findings.next_query);
    if (queries_) job.sink.note_assumed(fmt::format("{} gives the queries", queries_->name()));
    if (syntax_.label_kind == LibsvmLabels::list)
      job.sink.note_assumed("rows have lists of labels");
    if (syntax_.label_kind == LibsvmLabels::none) job.sink.note_assumed("rows have no labels");
  }

  void run() {
    job_.sink.begin(plan());
    parse_in_chunks(reader_, job_.options, [&] { return std::make_unique<Parser>(*this); });
    if (queries_) queries_->finish();
    if (!sizes_ || rows_ == sizes_->rows) return;
    if (rows_ + blank_lines_ == sizes_->rows && !job_.findings.blank_lines_are_rows) {
      throw StartOver{&Findings::blank_lines_are_rows};
    }
    reader_.fail_at(reader_.line_number(), "the file ends after {} of the {} rows it declares",
                    rows_, sizes_->rows);
  }

 private:
  class Parser final : public ChunkParser {
   public:
    explicit Parser(LibsvmImport& import)
        : import_(import), rows_(import.reader_, import.syntax_) {}
    void parse(const TextChunk& chunk) override { rows_.parse(chunk); }
    void deliver(const TextChunk& chunk) override { import_.deliver(rows_, chunk); }

   private:
    LibsvmImport& import_;
    LibsvmRows rows_;
  };

  ImportPlan plan() const {
    ImportPlan plan{.schema = {{.name = std::string(kTensorField),
                                .dtype = syntax_.values.dtype(),
                                .sample_shape = {sizes_ ? sizes_->features : kAnySize},
                                .index_base = static_cast<int>(syntax_.columns.range().base)}}};
    const std::string labels(kLabelField);
    if (syntax_.label_kind == LibsvmLabels::single) {
      plan.schema.push_back({labels, FieldKind::dense, syntax_.label_dtype});
    } else if (syntax_.label_kind == LibsvmLabels::list) {
      plan.schema.push_back({labels, FieldKind::ragged, syntax_.label_dtype, {kAnySize}});
    }
    if (syntax_.has_query_ids || queries_) {
      plan.schema.push_back({std::string(kQueryField), FieldKind::dense, DType::int64});
    }
    return plan;
  }

  void deliver(const LibsvmRows& parsed, const TextChunk& chunk) {
    if (sizes_ && parsed.rows() > sizes_->rows - rows_) {
      reader_.fail_at(parsed.line_of(chunk, sizes_->rows - rows_),
                      "more rows than the {} that are declared", sizes_->rows);
    }
    rows_ += parsed.rows();
    blank_lines_ += parsed.blank_lines();
    if (parsed.rows() == 0) return;
    Batch batch = parsed.batch(sizes_ ? sizes_->features : parsed.width());
    if (queries_) {
      batch.fields.emplace_back(
          kQueryField, Tensor::dense({parsed.rows()}, queries_->ids_of_next(parsed.rows())));
    }
    job_.sink.extend(batch);
  }

  const ImportJob& job_;
  TextReader& reader_;
  std::optional<LibsvmSizes> sizes_;
  LibsvmSyntax syntax_;
  std::unique_ptr<QueryFile> queries_;
  std::int64_t rows_ = 0;
  std::int64_t blank_lines_ = 0;
};

}  // namespace

void import_libsvm(const ImportJob& job) {
  TextReader reader(job.input.open(), job.options);
  const TextHead text = reader.head();
  // Its size line would pass for a header.
  if (has_matrix_market_banner(text)) {
    fail(ErrorCode::format, "{}: this is a Matrix Market file, not LIBSVM", reader.name());
  }
  const LibsvmHead head = find_libsvm_head(reader, text, job.options.header);
  if (head.has_labels && !job.findings.labels) throw StartOver{&Findings::labels};
  if (head.last_title_line != 0) {
    job.sink.note_assumed(title_phrase(head.first_title_line, head.last_title_line));
  }
  if (head.mark == DecimalMark::comma) job.sink.note_assumed("the comma is the decimal mark");
  if (head.sizes) {
    job.sink.note_assumed(fmt::format("line {} is a header of sizes", head.sizes->line));
  }
  reader.skip_through(head.sizes ? head.sizes->line : head.last_title_line);
  LibsvmImport(job, reader, head).run();
}

Format libsvm_format() {
  const auto detect = [](const TextHead& head, std::string_view extension) {
    if (looks_like_libsvm(head)) return Evidence::certain;
    const bool is_named = extension == ".svm" || extension == ".libsvm" || extension == ".svmlight";
    return is_named ? Evidence::weak : Evidence::none;
  };
  return {.name = "libsvm",
          .detect_text = detect,
          .import = import_libsvm,
          .input_options = kIndexBaseOption | kHeaderOption | kTextOptions,
          .extensions = ".libsvm .svm .svmlight .libsvm.gz .svm.gz .svmlight.gz",
          .write = export_libsvm,
          .output_options = kIndexBaseOption};
}

}  // namespace spmap::detail
