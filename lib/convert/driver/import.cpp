#include <algorithm>
#include <utility>

#include "convert/driver/conversion.hpp"
#include "convert/driver/detect_format.hpp"
#include "convert/driver/import_writer.hpp"
#include "convert/driver/spmap_input.hpp"
#include "convert/driver/transposer.hpp"
#include "convert/format.hpp"

namespace spmap::detail {
namespace {

std::int64_t query_after(const Dataset& data) {
  if (!data.contains(kQueryField) || data.size() == 0) return 0;
  const Array last = cast(data[kQueryField].view(data.size() - 1).values, DType::int64);
  const std::int64_t id = last.empty() ? -1 : last.as<std::int64_t>().back();
  return id < 0 || id > std::int64_t{1} << 62 ? 0 : id + 1;
}

/// Labels are read as they were in the data that this conversion follows.
Findings inherited_findings(const Conversion& conversion) {
  Findings findings;
  const auto& earlier = conversion.appended_to ? conversion.appended_to : conversion.like;
  if (!earlier || !earlier->contains(kLabelField)) return findings;
  const Field labels = (*earlier)[kLabelField];
  findings.multi_label = labels.kind() == FieldKind::ragged;
  findings.fractional_labels = findings.multi_label && labels.dtype() == DType::float64;
  findings.text_labels = !labels.category_names().empty();
  return findings;
}

void import_one(const Conversion& conversion, const Input& input, ImportWriter& writer,
                Findings& findings, ConvertSummary& summary) {
  const ConvertOptions& options = conversion.options;
  writer.start_input(input);
  Transposer transposer(writer, input.name());
  ImportSink& sink = options.transpose ? static_cast<ImportSink&>(transposer) : writer;
  if (!conversion.reader->open) {
    const auto& earlier = conversion.appended_to ? conversion.appended_to : conversion.like;
    const ImportJob job{.input = input,
                        .options = options,
                        .sink = sink,
                        .earlier = earlier ? &*earlier : nullptr,
                        .findings = findings};
    if (findings.multi_label) job.state(true);
    conversion.reader->import(job);
  } else {
    import_spmap(input, options, sink, writer, summary);
  }
  if (options.transpose) {
    transposer.end_input();
  } else {
    writer.end_input();
  }
}

/// The writer finds a duplicate only after sorting, when its line is forgotten. So text is read
/// again, by an importer that throws where it meets the entry for the second time.
void name_lines_of(RepeatedEntry repeated, const Conversion& conversion, Findings findings) {
  if (!conversion.format->lists_entries_by_line) return;
  if (conversion.options.transpose) std::ranges::reverse(repeated.coordinates);
  findings.repeated = std::move(repeated.coordinates);
  findings.unordered_rows = true;
  ImportSink sink;
  for (std::size_t i = 0; i < conversion.inputs.size(); ++i) {
    if (repeated.input.value_or(i) != i) continue;
    conversion.format->import({.input = conversion.inputs[i],
                               .options = conversion.options,
                               .sink = sink,
                               .findings = findings});
  }
}

/// False if the inputs must be read again, with the new findings.
bool try_import(const Conversion& conversion, Findings& findings, ConvertSummary& summary) {
  findings.next_query = conversion.appended_to ? query_after(*conversion.appended_to) : 0;
  ImportWriter writer(conversion, findings, summary);
  try {
    for (const Input& input : conversion.inputs) {
      import_one(conversion, input, writer, findings, summary);
    }
    writer.finish();
    return true;
  } catch (const StartOver& request) {
    if (request.flag != nullptr) findings.*request.flag = true;
  } catch (const Error& error) {
    if (writer.wants_to_start_over()) return false;
    if (const auto repeated = writer.repeated_entry(error)) {
      name_lines_of(*repeated, conversion, findings);
    }
    throw;
  } catch (...) {
    if (!writer.wants_to_start_over()) throw;
  }
  return false;
}

}  // namespace

void run_import(const Conversion& conversion, ConvertSummary& summary) {
  const ConvertSummary before = summary;
  Findings findings = inherited_findings(conversion);
  while (!try_import(conversion, findings, summary)) summary = before;
}

}  // namespace spmap::detail
