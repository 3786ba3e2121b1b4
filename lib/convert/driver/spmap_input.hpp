#pragma once

#include "convert/driver/import_writer.hpp"

namespace spmap::detail {

/// Opens a file or a dataset for reading once from start to end, verified.
Dataset open_spmap_input(const Input& input, Io io);

/// Copies samples and names through `sink`, which is `writer` or stands in front of it.
void import_spmap(const Input& input, const ConvertOptions& options, ImportSink& sink,
                  ImportWriter& writer, ConvertSummary& summary);

}  // namespace spmap::detail
