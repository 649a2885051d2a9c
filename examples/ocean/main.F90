! Each rank takes its own columns, and the first prints the mean density.
program ocean
  use mpi_f08
  use seawater
  implicit none
  integer, parameter :: columns = 4096, levels = 50
  real(8), allocatable :: c(:, :), t(:), rho(:)
  real(8) :: own, total
  integer :: rank, ranks

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  allocate(c(terms, columns), t(columns), rho(columns))
  c = 0.1d0
  t = 0.01d0 * rank
  call warm(columns, 0.01d0, t)
  call density(columns, levels, c, t, rho)
  own = sum(rho)
  call MPI_Reduce(own, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, MPI_COMM_WORLD)
  if (rank == 0) print '(a, f8.5)', 'mean density ', total / (columns * ranks)
  call MPI_Finalize()
end program
