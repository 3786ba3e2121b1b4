#pragma once

#include <string_view>

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

bool is_npy(const Input& input, std::string_view head);
void import_npy(const ImportJob& job);

bool is_npz(const Input& input, std::string_view head);
void import_npz(const ImportJob& job);

bool is_tfrecord(const Input& input, std::string_view head);
void import_tfrecord(const ImportJob& job);

bool is_10x_folder(const Input& input, std::string_view head);
void import_10x_folder(const ImportJob& job);

}  // namespace spmap::detail
