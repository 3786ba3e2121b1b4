#pragma once

// Checking the names and the column data that a writer is given against its fields. A refusal
// leaves the annotations as they were.

#include <string_view>

#include "spmap/writer.hpp"
#include "write/file_writer.hpp"

namespace spmap::detail {

/// What the options say about the fields of `schema`.
Annotations annotations_in(const WriteOptions& options, const Schema& schema);

/// Gives the fields the hints of the options. Hints that are no JSON object are an error.
void put_hints(Schema& schema, const WriteOptions& options);
void put_hints(Schema& schema, const std::string& field, const std::string& json);

void put_names(Annotations& annotations, const Schema& schema, std::string_view field,
               Names FieldNames::*list, Names names);
void put_column_data(Annotations& annotations, const Schema& schema, std::string_view field,
                     const Dataset& data);

/// Replaces the hints of a field, at any time before finish(). The schema must be fixed.
SPMAP_PRIVATE_API void set_hints(Writer& writer, const std::string& field, const std::string& json);

}  // namespace spmap::detail
