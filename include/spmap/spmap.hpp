#pragma once

/// \file
/// The whole library, except for eigen.hpp and convert.hpp.

#include "spmap/dataset.hpp"
#include "spmap/dataset_job.hpp"
#include "spmap/error.hpp"
#include "spmap/load.hpp"
#include "spmap/loader.hpp"
#include "spmap/progress.hpp"
#include "spmap/scan.hpp"
#include "spmap/spans.hpp"
#include "spmap/store.hpp"
#include "spmap/update.hpp"
#include "spmap/writer.hpp"

/// All public names of the library. Every failure is thrown as an Error.
namespace spmap {

/// The library's version, such as "1.0.0".
SPMAP_API std::string_view version() noexcept;

}  // namespace spmap
