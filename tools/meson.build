# CLI11 is very slow to compile with optimisation, and has little to do.
command_line_lib = static_library('command_line', 'command_line.cpp',
  dependencies: [spmap_headers_dep, boost_dep, dependency('CLI11', include_type: 'system')],
  override_options: ['optimization=0'],
)

spmap_cli_lib = static_library('cli',
  files(
    'bench.cpp',
    'cli.cpp',
    'convert.cpp',
    'description.cpp',
    'drawing.cpp',
    'head.cpp',
    'inspect.cpp',
    'interruption.cpp',
    'option_values.cpp',
    'terminal.cpp',
    'units.cpp',
    'update.cpp',
    'verify.cpp',
  ),
  dependencies: [spmap_headers_dep, json_dep],
  override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
)

# For main() and the Python package: "cli.hpp".
spmap_cli_dep = declare_dependency(
  link_with: [spmap_cli_lib, command_line_lib],
  include_directories: include_directories('.'),
  dependencies: spmap_headers_dep,
)

spmap_exe = executable('spmap', 'main.cpp',
  dependencies: [spmap_cli_dep, spmap_convert_dep],
  install: true,
  install_rpath: (get_option('bindir') == 'bin' ? '$ORIGIN/..' : get_option('prefix')) / get_option('libdir'),
)
