example_programs = [
  executable('demo', 'demo.cpp', dependencies: spmap_dep),
  executable('logistic_regression', 'logistic_regression.cpp', dependencies: spmap_dep),
]

curl_dep = dependency('libcurl', version: '>=7.80', required: false)
if curl_dep.found()
  example_programs += executable('http_epoch', 'http_epoch.cpp',
    dependencies: [spmap_dep, curl_dep, dependency('threads')],
  )
endif
