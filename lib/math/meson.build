core_parts += {'math': files('sum.cpp')}
