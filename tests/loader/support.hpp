#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "spmap/spmap.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/reference.hpp"

namespace spmap::test {

/// In memory, with one field "y" that holds each sample's number.
Dataset numbered(std::int64_t samples);
/// The same with a field "value", and any more.
Dataset with_values(const Numbers& values, Batch more = {});

/// The "y" of each part.
std::vector<Numbers> rows_of(const std::vector<Dataset>& parts);
/// The "y" of each batch of one pass.
std::vector<Numbers> batches_of(Loader& loader);
Numbers joined(const std::vector<Numbers>& batches);
Numbers sorted(Numbers numbers);
/// The "y" of the next `count` batches of a pass.
Numbers take_batches(Loader::Pass& pass, std::int64_t count);

/// Runs `action` in a forked child, which ends at once afterwards.
testing::AssertionResult passes_in_child(const std::function<bool()>& action);

}  // namespace spmap::test
