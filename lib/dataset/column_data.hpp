#pragma once

// A field's column data is one block that holds a whole spmap file: its samples are the columns,
// and its fields are the entries. An updated directory has such files beside its shards instead.
// Here it is read and encoded.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "core/fail.hpp"
#include "core/private_api.hpp"
#include "spmap/dataset.hpp"

namespace spmap::detail {

class FileReader;
struct FieldInfo;
struct Origin;

/// Returns `step()`. Its errors are about the inner file, and become errors of the field that holds
/// it, if that is given.
template <class Step>
decltype(auto) in_column_data(ErrorPlace place, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    place.part = "its column data";
    if (!error.field().empty()) place.part += ", entry " + in_quotes(error.field());
    if (error.place().sample) place.part += fmt::format(", column {}", *error.place().sample);
    // The outer file would name whatever the inner one needs.
    const bool is_damage =
        error.code() == ErrorCode::format || error.code() == ErrorCode::unsupported;
    throw Error(is_damage ? ErrorCode::corrupt : error.code(), std::move(place), error.cause(),
                error.system_error_number());
  }
}

/// What was opened has this column data, or none. It is verified, and not copied if the file is
/// mapped. It may have fewer samples than the field has columns, and never more.
///
/// Readers must use this overload: a directory that was opened as it was before an append gives the
/// column data that it had then, and not that of its present manifest.
std::optional<Dataset> read_column_data(const std::shared_ptr<const Origin>& origin,
                                        std::string_view field);
/// The same for the block of one file or manifest.
std::optional<Dataset> read_column_data(const std::shared_ptr<const FileReader>& file,
                                        std::string_view field);
/// The verified bytes of the block; empty if there is none.
Array read_column_data_block(const std::shared_ptr<const FileReader>& file, const FieldInfo& field);
/// An error (corrupt) unless every byte and every item of the block is whole.
void verify_column_data(const std::shared_ptr<const FileReader>& file, const FieldInfo& field);

/// A uint8 array that owns `bytes`.
inline Array array_of_bytes(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return Array::borrow(DType::uint8, owner->data(), owner->size(), owner);
}

/// The block that stores `data`; empty if that has no fields. An entry with column data of its own,
/// or with a code that has no name, is an error.
SPMAP_PRIVATE_API Array encode_column_data(const Dataset& data);

}  // namespace spmap::detail
