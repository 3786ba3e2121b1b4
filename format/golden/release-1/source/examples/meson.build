example_programs = [
  executable('demo', 'demo.cpp', dependencies: spmap_dep),
  executable('logistic_regression', 'logistic_regression.cpp', dependencies: spmap_dep),
]
