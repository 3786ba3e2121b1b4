# Each folder is an archive, and so one unit to compile. It adds to these.
convert_parts = {}
convert_deps = [spmap_headers_dep, json_dep]
foreach folder : ['driver', 'input', 'text', 'binary', 'export']
  subdir(folder)
endforeach

convert_archives = []
foreach name, sources : convert_parts
  convert_archives += static_library('convert_' + name, sources,
    dependencies: convert_deps,
    kwargs: archive_settings,
  )
endforeach

spmap_convert_lib = library('spmap-convert',
  link_whole: convert_archives,
  dependencies: [spmap_dep, convert_deps],
  install: true,
  kwargs: library_settings,
)

spmap_convert_dep = declare_dependency(link_with: spmap_convert_lib, dependencies: spmap_dep)
meson.override_dependency('spmap-convert', spmap_convert_dep)

# For the Python module, and for the tests, which also call what the shared libraries hide.
spmap_whole_dep = declare_dependency(
  link_with: [convert_archives, core_archives],
  dependencies: [spmap_headers_dep, convert_deps],
)
