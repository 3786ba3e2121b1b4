#pragma once

#include "convert/driver/conversion.hpp"

namespace spmap::detail {

/// Writes the inputs to conversion.target in another format. Unless they are one spmap input that
/// is wanted as it is, they pass through a temporary spmap file beside the target.
void run_export(Conversion conversion, const Format& output, const ConvertOptions& given,
                ConvertSummary& summary);

}  // namespace spmap::detail
