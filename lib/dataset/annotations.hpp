#pragma once

// Checking the names and the column data that a writer is given against its fields. A refusal
// leaves the annotations as they were.

#include <string_view>

#include "core/private_api.hpp"
#include "spmap/writer.hpp"
#include "write/file_writer.hpp"

namespace spmap::detail {

/// What the options say about the fields of `schema`.
Annotations annotations_in(const WriteOptions& options, const Schema& schema);

/// Gives the fields the hints of the options. Hints that are no JSON object are an error.
void put_hints(Schema& schema, const WriteOptions& options);
void put_hints(Schema& schema, const std::string& field, const std::string& json);

/// Gives `field` the hints of its `source` that still hold, unless it has others.
void carry_hints(const Field& source, const WriteOptions& options, FieldSchema& field);

void put_names(Annotations& annotations, const Schema& schema, std::string_view field,
               Names FieldNames::*list, Names names);
void put_column_data(Annotations& annotations, const Schema& schema, std::string_view field,
                     const Dataset& data);

/// As Writer::set_column_names(), for a copy of a field whose last columns have no names.
SPMAP_PRIVATE_API void set_first_column_names(Writer& writer, const std::string& field,
                                              Names names);
/// Replaces the hints of a field, at any time before finish(). The schema must be fixed.
SPMAP_PRIVATE_API void set_hints(Writer& writer, const std::string& field, const std::string& json);

}  // namespace spmap::detail
