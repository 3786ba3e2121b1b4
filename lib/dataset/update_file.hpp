#pragma once

// The update of one file, which never changes: the blocks that stay are copied into a new file
// without decoding, and that takes its place.

#include <filesystem>
#include <functional>

#include "dataset/update_plan.hpp"

namespace spmap::detail {

/// `plan_for` is given the file as it is once other updates of it have ended. If another writer
/// replaces it before the new one is complete, that is an error (invalid_argument).
void update_file(const std::filesystem::path& path, bool sync,
                 const std::function<UpdatePlan(const Dataset& stored)>& plan_for);

[[noreturn]] void refuse_changed_samples(const std::filesystem::path& path);

}  // namespace spmap::detail
