core_parts += {'math': files('matrix.cpp', 'products.cpp', 'statistics.cpp', 'sum.cpp')}
