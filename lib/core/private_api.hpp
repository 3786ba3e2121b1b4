#pragma once

#include "spmap/export.hpp"

/// Marks an inner function that libspmap-convert, the command or the Python binding calls across a
/// library's border. These are always built together, and no other program may use it.
#define SPMAP_PRIVATE_API SPMAP_API
