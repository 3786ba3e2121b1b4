#pragma once

/// Marks what the shared libraries offer to programs. All other symbols are hidden.
#define SPMAP_API __attribute__((visibility("default")))

/// Marks an inner function that libspmap-convert, the command or the Python binding calls across a
/// library's border. These are always built together, and no other program may use it.
#define SPMAP_PRIVATE_API SPMAP_API
