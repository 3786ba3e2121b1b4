#pragma once

#include "convert/format.hpp"
#include "convert/input/input.hpp"

namespace spmap::detail {

void export_matrix_market(const ExportJob& job);
void export_libsvm(const ExportJob& job);
void export_tns(const ExportJob& job);
void export_npz(const ExportJob& job);

}  // namespace spmap::detail
