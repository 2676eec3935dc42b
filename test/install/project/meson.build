project('sum', 'c')
executable('sum', 'sum.c', dependencies: dependency('mpi', language: 'c', method: get_option('method')))
