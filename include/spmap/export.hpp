#pragma once

/// Marks what the shared libraries offer to programs. All other symbols are hidden.
#define SPMAP_API __attribute__((visibility("default")))
