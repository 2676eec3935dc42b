project('sums', 'c', 'fortran')
mpi = []
foreach language : ['c', 'fortran']
  mpi += dependency('mpi', language: language, method: get_option('method'))
endforeach
executable('sums', 'main.c', 'sums.f90', dependencies: mpi)
